# It takes the Secret of `kubectl create secret tls peerd-tls`, or of cert-manager. A renewal needs no restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: peerd
spec:
  template:
    spec:
      containers:
        - name: peerd
          env:
            - {name: PEERD_TLS_CERT_FILE, value: /run/secrets/tls/tls.crt}
            - {name: PEERD_TLS_KEY_FILE, value: /run/secrets/tls/tls.key}
          startupProbe:
            httpGet: {scheme: HTTPS}
          readinessProbe:
            httpGet: {scheme: HTTPS}
          livenessProbe:
            httpGet: {scheme: HTTPS}
          volumeMounts:
            - {name: tls, mountPath: /run/secrets/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: peerd-tls
            defaultMode: 0440
