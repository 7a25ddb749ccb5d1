# An audit log on each control-plane node, in /var/log/kubernetes/audit: at most 1.1 GB.
# The API servers restart one at a time, now and whenever the policy changes.
apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: audit-log
spec:
  selector: nodeseal.io/applygroup=control-plane
  controlplane:
    apiserver:
      args:
        - {name: audit-policy-file, value: /etc/kubernetes/audit/policy.yaml}
        - {name: audit-log-path, value: /var/log/kubernetes/audit/audit.log}
        - {name: audit-log-maxage, value: "30"}
        - {name: audit-log-maxbackup, value: "10"}
        - {name: audit-log-maxsize, value: "100"}
      volumes:
        - {name: audit-policy, hostpath: /etc/kubernetes/audit, readonly: true}
        - {name: audit-log, hostpath: /var/log/kubernetes/audit}
  files:
    - path: /etc/kubernetes/audit/policy.yaml
      onchange: {restart: [kube-apiserver]}
      content: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        omitStages: [RequestReceived]
        omitManagedFields: true
        # The first rule that matches decides.
        rules:
          - level: None
            nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version"]
          # Heartbeats and leader elections would crowd out the rest.
          - level: None
            verbs: [get, update]
            resources:
              - {group: coordination.k8s.io, resources: [leases]}
          # Who gave whom which rights.
          - level: Request
            verbs: [create, update, patch, delete, deletecollection]
            resources:
              - {group: rbac.authorization.k8s.io}
              - {group: admissionregistration.k8s.io}
          # No bodies for the rest, so that no Secret or token reaches the log.
          - level: Metadata
