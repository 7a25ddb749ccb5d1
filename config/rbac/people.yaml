# No role here, and none that they aggregate into, may edit a spec: that is root on the nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-viewer
  labels:
    nodeseal.io/aggregate-to-operator: "true"
rules:
  - apiGroups: [nodeseal.io]
    resources: [gitsources, nodeconfigitems, kubeletconfigs, containerdconfigs, applygroups, nodeconfigs, nodeconfigrevisions]
    verbs: [get, list, watch]
---
# What the built-in role "view" gains: the kinds that hold no content, which may have a password in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-status
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [nodeseal.io]
    resources: [gitsources, applygroups, nodeconfigs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-levers
  labels:
    nodeseal.io/aggregate-to-operator: "true"
rules:
  # The admission policy confines these to the operator's annotations.
  - apiGroups: [nodeseal.io]
    resources: [gitsources, applygroups]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
---
# Bind this to whoever is on call.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-operator
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {nodeseal.io/aggregate-to-operator: "true"}
