# A node's drain takes one pod of each role at a time. In a database outage no pod is ready, which mustn't block it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: threadkeep-api
  labels:
    app.kubernetes.io/name: threadkeep
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: threadkeep
      app.kubernetes.io/component: api
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: threadkeep-worker
  labels:
    app.kubernetes.io/name: threadkeep
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: threadkeep
      app.kubernetes.io/component: worker
