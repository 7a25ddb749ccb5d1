# Whoever can edit a GitSource is root on the nodes. Operators and the controller may patch one,
# for its annotations; anything more takes the right to update it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeseal-sources
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nodeseal.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [gitsources]
  validations:
    - expression: >-
        (object.spec == oldObject.spec && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences) ||
        authorizer.requestResource.check('update').allowed()
      reason: Forbidden
      message: changing a GitSource takes the right to update it; the right to patch covers only its annotations and labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeseal-sources
spec:
  policyName: nodeseal-sources
  validationActions: [Deny]
