apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: flowwarden-worker
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: flowwarden-worker
  minReplicaCount: 2
  maxReplicaCount: 12  # the flow topic's partitions; more workers would be idle
  pollingInterval: 15
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, so shrink slowly.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    # With no topic named, this is the group's lag on all its flow topics.
    - type: kafka
      metadata:
        bootstrapServersFromEnv: FLOWWARDEN_KAFKA
        consumerGroupFromEnv: FLOWWARDEN_GROUP
        offsetResetPolicy: earliest
        # For each worker. One that keeps up still shows the lag of half a second, its commit interval.
        lagThreshold: "250000"
    # Lag falls to nearly nothing once there are enough workers; their CPU is what keeps them.
    - type: cpu
      metricType: Utilization
      metadata:
        value: "70"
