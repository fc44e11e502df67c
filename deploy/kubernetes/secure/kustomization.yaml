# SCRAM over TLS to Kafka, and a password over TLS to Redis; FLOWWARDEN_REDIS must start with rediss://.
# The Secret flowwarden-servers has the keys kafka-ca, kafka-username, kafka-password, redis-ca and redis-password.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - trigger-authentication.yaml
configMapGenerator:
  - name: flowwarden
    behavior: merge
    literals:
      - FLOWWARDEN_KAFKA_TLS=true
      - FLOWWARDEN_KAFKA_CA=/run/secrets/servers/kafka-ca
      - FLOWWARDEN_KAFKA_SASL=SCRAM-SHA-512
      - FLOWWARDEN_KAFKA_PASSWORD_FILE=/run/secrets/servers/kafka-password
      - FLOWWARDEN_REDIS_CA=/run/secrets/servers/redis-ca
      - FLOWWARDEN_REDIS_PASSWORD_FILE=/run/secrets/servers/redis-password
patches:
  - target: {kind: StatefulSet|Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: servers, secret: {secretName: flowwarden-servers, defaultMode: 0440}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: servers, mountPath: /run/secrets/servers, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: FLOWWARDEN_KAFKA_USERNAME
          valueFrom: {secretKeyRef: {name: flowwarden-servers, key: kafka-username}}
  - target: {kind: ScaledObject}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/tls, value: enable}
      - {op: add, path: /spec/triggers/0/metadata/sasl, value: scram_sha512}
      - {op: add, path: /spec/triggers/0/authenticationRef, value: {name: flowwarden-kafka}}
