# Two Services, so that opening the webhook to a forge does not open the metrics.
apiVersion: v1
kind: Service
metadata:
  name: nodeseal-webhook
  namespace: nodeseal-system
  labels:
    app.kubernetes.io/name: nodeseal
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: nodeseal
    app.kubernetes.io/component: controller
  ports:
    - {name: http, port: 80, targetPort: webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: nodeseal-metrics
  namespace: nodeseal-system
  labels:
    app.kubernetes.io/name: nodeseal
    app.kubernetes.io/component: metrics
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8080"
spec:
  # Its name resolves to every replica, so a scraper that uses DNS finds the leader.
  clusterIP: None
  selector:
    app.kubernetes.io/name: nodeseal
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
