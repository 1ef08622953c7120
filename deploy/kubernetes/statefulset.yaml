apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: peerd
spec:
  serviceName: peerd-peers
  replicas: 3 # Keep expect_peers in peerd.toml in step.
  podManagementPolicy: Parallel # Peers may start in any order.
  selector:
    matchLabels:
      app.kubernetes.io/name: peerd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: peerd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would be PEERD_ variables that name no setting.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: peerd
          image: peerd
          args: [run, --config, /etc/peerd/peerd.toml]
          env:
            - name: PEERD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: PEERD_TIER # Nearer the root than sidecars, which come and go.
              value: "10"
          ports:
            - {name: peers, containerPort: 7400}
            - {name: ingest, containerPort: 7401}
            - {name: http, containerPort: 7402}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop: # The Service goes on sending new connections here for a moment after the pod is told to stop.
              exec:
                command: [sleep, "5"]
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
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
