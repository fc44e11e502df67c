# Without KEDA, take this file out of kustomization.yaml.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: flowwarden-kafka
spec:
  secretTargetRef:
    - {parameter: ca, name: flowwarden-servers, key: kafka-ca}
    - {parameter: username, name: flowwarden-servers, key: kafka-username}
    - {parameter: password, name: flowwarden-servers, key: kafka-password}
