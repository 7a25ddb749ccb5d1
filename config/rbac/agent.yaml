apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeseal-agent
  namespace: nodeseal-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-agent
rules:
  - apiGroups: [nodeseal.io]
    resources: [nodeconfigs]
    verbs: [get, list, watch]
  # The admission policy confines this to the agent's own node.
  - apiGroups: [nodeseal.io]
    resources: [nodeconfigs/status]
    verbs: [update, patch]
  - apiGroups: [nodeseal.io]
    resources: [nodeconfigrevisions]
    verbs: [get]
  # The Node's conditions are part of the health check.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeseal-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeseal-agent}
subjects:
  - {kind: ServiceAccount, name: nodeseal-agent, namespace: nodeseal-system}
---
# A node reads its kubelet's settings back with its own certificate, so that a transaction needs no other credentials.
# This opens /configz and /flagz, and nothing else of a kubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-kubelet-config
rules:
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeseal-kubelet-config
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeseal-kubelet-config}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# The kubelet's heartbeat shows that a change has not cut it off from the API server.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeseal-agent
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeseal-agent
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeseal-agent}
subjects:
  - {kind: ServiceAccount, name: nodeseal-agent, namespace: nodeseal-system}
---
# The controller writes the rules: the Secrets with sealed values, by name. A node's NodeConfig has the keys to its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeseal-agent-values
  namespace: nodeseal-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeseal-agent-values
  namespace: nodeseal-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeseal-agent-values}
subjects:
  - {kind: ServiceAccount, name: nodeseal-agent, namespace: nodeseal-system}
