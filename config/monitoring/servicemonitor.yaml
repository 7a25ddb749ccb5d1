apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nodeseal
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeseal
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 30s
