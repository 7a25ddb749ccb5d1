# ABAC beside RBAC. It can only grant more: what Node or RBAC allow stays allowed.
# An API server that has --authorization-config rejects these flags, and the node rolls back.
#
# Put your own groups into the policy. A line for a resource covers its subresources too, so
# "readonly" on pods or nodes lets its holders run commands through exec or the node's proxy.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: abac
spec:
  selector: nodeseal.io/applygroup=control-plane
  controlplane:
    apiserver:
      args:
        - {name: authorization-mode, value: "Node,RBAC,ABAC"}
        - {name: authorization-policy-file, value: /etc/kubernetes/abac/policy.jsonl}
      volumes:
        - {name: abac-policy, hostpath: /etc/kubernetes/abac, readonly: true}
  files:
    - path: /etc/kubernetes/abac/policy.jsonl
      onchange: {restart: [kube-apiserver]} # it reads the file only when it starts
      content: |
        {"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"group": "example:auditors", "namespace": "*", "apiGroup": "", "resource": "events", "readonly": true}}
        {"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"group": "example:auditors", "namespace": "*", "apiGroup": "", "resource": "namespaces", "readonly": true}}
