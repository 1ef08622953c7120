# docs/deploy.md has the steps to make cluster.key and token, and to apply this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - services.yaml
  - statefulset.yaml
  # - sidecar.yaml

# For TLS on the StatefulSet's ingest and HTTP.
# patches:
#   - path: tls.yaml

images:
  - name: peerd
    newName: registry.example.com/peerd # Where you pushed the image.
    newTag: 0.2.0

# The names of the Secret and the ConfigMap get a hash of their content, so a change restarts the pods in turn.
secretGenerator:
  - name: peerd
    files: [cluster.key, token]

configMapGenerator:
  - name: peerd
    files: [peerd.toml]
