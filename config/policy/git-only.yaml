# Only the controller writes what comes from Git, and what it makes of it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeseal-git-only
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nodeseal.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          - nodeconfigitems
          - nodeconfigitems/status
          - kubeletconfigs
          - kubeletconfigs/status
          - containerdconfigs
          - containerdconfigs/status
          - applygroups
          - applygroups/status
          - nodeconfigs
          - nodeconfigrevisions
          - gitsources/status
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:nodeseal-system:nodeseal-controller'
  variables:
    # It deletes a NodeConfig after its Node, and edits owners and finalizers on the way.
    - name: collector
      expression: >-
        request.resource.resource == 'nodeconfigs' && request.userInfo.username in
        ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager']
    - name: levers
      expression: "request.resource.resource == 'applygroups' ? ['nodeseal.io/paused', 'nodeseal.io/retry', 'nodeseal.io/open-until'] : []"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: onlyLevers
      expression: >-
        request.operation == 'UPDATE' && request.?subResource.orValue('') == '' &&
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        variables.before.all(k, k in variables.levers || k in variables.after) &&
        variables.after.all(k, k in variables.levers || (k in variables.before && variables.before[k] == variables.after[k]))
  validations:
    - expression: >-
        (variables.collector && request.operation == 'DELETE') || (variables.onlyLevers && (variables.collector || (
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers)))
      reason: Forbidden
      message: >-
        node configuration comes from Git, and only the Nodeseal controller writes it here.
        Push a signed commit instead; 'kubectl get gitsources -o wide' shows the repository
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeseal-git-only
spec:
  policyName: nodeseal-git-only
  validationActions: [Deny]
