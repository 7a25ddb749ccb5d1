apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeseal-controller
  namespace: nodeseal-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeseal-controller
rules:
  # patch removes a spent rollback annotation; the admission policy keeps it from the spec.
  - apiGroups: [nodeseal.io]
    resources: [gitsources]
    verbs: [list, watch, patch]
  - apiGroups: [nodeseal.io]
    resources: [nodeconfigitems, kubeletconfigs, containerdconfigs, applygroups, nodeconfigs]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [nodeseal.io]
    resources: [nodeconfigrevisions]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [nodeseal.io]
    resources: [gitsources/status, nodeconfigitems/status, kubeletconfigs/status, containerdconfigs/status, applygroups/status]
    verbs: [patch]
  # To cordon, and to lift the startup taint.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # To drain. It cannot delete a pod, so disruption budgets always hold.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To wait for the volumes of evicted pods, and not for those of the pods that stay.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # Its UID tells this cluster's commit status from another's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeseal-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeseal-controller}
subjects:
  - {kind: ServiceAccount, name: nodeseal-controller, namespace: nodeseal-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeseal-controller
  namespace: nodeseal-system
rules:
  # It reads Git credentials, signing keys and values for nodes, and keeps copies of the last for the agents.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [nodeseal-agent-values]
    verbs: [patch]
  # The sets that have rolled out. It watches them, to write a lost one again.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, deletecollection]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeseal-controller
  namespace: nodeseal-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeseal-controller}
subjects:
  - {kind: ServiceAccount, name: nodeseal-controller, namespace: nodeseal-system}
