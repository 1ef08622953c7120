# A peer beside each replica of your own service, joined to the StatefulSet's tree. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-service
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: my-service
  template:
    metadata:
      labels:
        app.kubernetes.io/name: my-service
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        # Put your service here. It sends its points to 127.0.0.1:7401, as this stand-in does.
        - name: my-service
          image: peerd
          args: [feed, --generate, --token-file, /run/secrets/peerd/token]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: token, mountPath: /run/secrets/peerd, readOnly: true}
      initContainers:
        - name: peerd
          image: peerd
          restartPolicy: Always # This makes it a sidecar: it starts before the service and stops after it.
          args: [run, --config, /etc/peerd/peerd.toml, --transient, --ingest, "127.0.0.1:7401"]
          env:
            - name: PEERD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: peers, containerPort: 7400}
            - {name: peerd-http, containerPort: 7402}
          # No readiness probe, which would tie your service's readiness to this peer's.
          startupProbe:
            httpGet: {path: /readyz, port: 7402}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 7402}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/peerd, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/peerd, readOnly: true}
            - {name: state, mountPath: /var/lib/peerd}
      volumes:
        - name: config
          configMap:
            name: peerd
        - name: secrets
          secret:
            secretName: peerd
            defaultMode: 0440
        - name: token # The service gets the token, and not the cluster key.
          secret:
            secretName: peerd
            defaultMode: 0440
            items:
              - {key: token, path: token}
        - name: state
          emptyDir: {}
