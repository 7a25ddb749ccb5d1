# A NodeConfig's status is written by the agent on that node, and by no one else. A pod's token
# names the node that it runs on.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeseal-own-node
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nodeseal.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodeconfigs/status]
  validations:
    - expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeseal-system:nodeseal-agent' &&
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [request.name]
      reason: Forbidden
      messageExpression: "'only the agent on the node ' + request.name + ' may write this status'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeseal-own-node
spec:
  policyName: nodeseal-own-node
  validationActions: [Deny]
