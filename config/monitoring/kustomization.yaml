# For the Prometheus operator, and a Grafana that loads labelled ConfigMaps. It is not part of the install.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nodeseal-system
labels:
  - pairs:
      app.kubernetes.io/name: nodeseal
resources:
  - prometheusrule.yaml
  - servicemonitor.yaml
configMapGenerator:
  - name: nodeseal-dashboard
    files:
      - nodeseal.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
