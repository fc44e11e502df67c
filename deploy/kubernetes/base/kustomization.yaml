apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - console.yaml
# Its name ends in a hash of its content, so a changed setting restarts the pods.
configMapGenerator:
  - name: flowwarden
    literals:
      - FLOWWARDEN_GROUP=flowwarden
