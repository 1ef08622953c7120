# The name in `join`. It resolves to every pod of the StatefulSet, and gives each a name: peerd-0.peerd-peers.
apiVersion: v1
kind: Service
metadata:
  name: peerd-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A pod can be found as soon as it has an address.
  selector:
    app.kubernetes.io/name: peerd
  ports:
    - name: peers
      port: 7400
      targetPort: peers
---
# Any ready peer, for senders and readers.
apiVersion: v1
kind: Service
metadata:
  name: peerd
spec:
  selector:
    app.kubernetes.io/name: peerd
  ports:
    - name: ingest
      port: 7401
      targetPort: ingest
    - name: http
      port: 7402
      targetPort: http
