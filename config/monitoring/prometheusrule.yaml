# Code generated from rules.yaml by "make generate". DO NOT EDIT.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeseal
spec:
  groups:
    - name: nodeseal
      rules:
        - alert: NodesealCommitRefused
          expr: max by (cluster, namespace, source, reason) (nodeseal_source_refused_commits{reason!="NotApproved"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "GitSource {{ $labels.source }} refuses a commit: {{ $labels.reason }}"
            description: The nodes stay at the last good commit. "nodeseal status" names the commit and the way out.

        - alert: NodesealApplyFailing
          expr: max by (cluster, namespace, source) (nodeseal_source_condition{condition="Ready", reason=~"ApplyFailed|DryRunFailed"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "GitSource {{ $labels.source }} cannot apply its objects"
            description: The API server or an admission webhook does not take them. "nodeseal status" gives its answer.

        - alert: NodesealRolloutHalted
          expr: max by (cluster, namespace, source) (nodeseal_source_condition{condition="RolledOut", reason="Halted"}) == 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The rollout of {{ $labels.source }} has halted"
            description: Too many nodes failed. Revert or fix the commit, or run "nodeseal retry" or "nodeseal rollback".

        # Waits that a person or a group asked for do not count. The two half hours add up.
        - alert: NodesealRolloutStuck
          expr: |
            max by (cluster, namespace, source) (
              nodeseal_source_condition{condition="RolledOut", reason!~"Halted|Paused|OutsideWindow|Soaking|RolledBack"}
            ) == 0
            unless on (cluster, namespace) changes(nodeseal_nodes{state="updated"}[30m]) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "The rollout of {{ $labels.source }} makes no progress"
            description: No node has finished for at least half an hour. "nodeseal status" says what it waits for.

        - alert: NodesealNodesFailed
          expr: max by (cluster, namespace, group) (nodeseal_nodes{state="failed"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Nodes of {{ $labels.group }} failed on their configuration: {{ $value }}"
            description: They stay behind until a new commit or "nodeseal retry". "nodeseal status" gives the cause.

        - alert: NodesealNodesDrifted
          expr: max by (cluster, namespace, group) (nodeseal_drifted_nodes) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "Nodes of {{ $labels.group }} differ from Git: {{ $value }}"
            description: Something else changed them, and that has not been repaired. "kubectl get nodeconfigs" says what.

        # This also covers a source that has not been read since the controller started.
        - alert: NodesealSourceStale
          expr: |
            max by (cluster, namespace, source) (nodeseal_source_interval_seconds)
            unless
            time() - max by (cluster, namespace, source) (nodeseal_last_fetch_timestamp_seconds)
              < 2 * max by (cluster, namespace, source) (nodeseal_source_interval_seconds) + 300
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "GitSource {{ $labels.source }} cannot read its repository"
            description: No new commit reaches the nodes, not even a revert. "nodeseal status" gives the cause.

        - alert: NodesealKeyExpiring
          expr: min by (cluster, namespace, source, person, fingerprint) (nodeseal_key_expiry_timestamp_seconds) - time() < 30 * 86400
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "A signing key of {{ $labels.person }} lapses within 30 days"
            description: "Extend or replace {{ $labels.fingerprint }}, or {{ $labels.source }} will refuse what it signs."

        - alert: NodesealCommitStatusFailing
          expr: max by (cluster, namespace, source) (nodeseal_source_condition{condition="Reported"}) == 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "GitSource {{ $labels.source }} cannot set commit statuses"
            description: Rollouts go on, but the forge does not show them. The condition Reported gives the cause.

        # A leader counts the nodes of the built-in groups even in an empty cluster.
        - alert: NodesealControllerAbsent
          expr: absent(nodeseal_nodes)
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: No Nodeseal controller leads, or none is scraped
            description: No commit reaches the nodes, or the other alerts are blind. Look at the pods of nodeseal-controller.
