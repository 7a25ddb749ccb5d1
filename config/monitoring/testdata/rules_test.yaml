# For "promtool test rules". Samples are a minute apart, and time starts at 0.
rule_files: [../rules.yaml]
tests:
  - name: a refused commit alerts until it is mended, and one that waits for approval does not
    interval: 1m
    input_series:
      - {series: 'nodeseal_source_refused_commits{source="a", reason="Unsigned"}', values: 1x10 stale}
      - {series: 'nodeseal_source_refused_commits{source="b", reason="NotApproved"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: NodesealCommitRefused}
      - eval_time: 6m
        alertname: NodesealCommitRefused
        exp_alerts:
          - exp_labels: {severity: warning, source: a, reason: Unsigned}
            exp_annotations:
              summary: "GitSource a refuses a commit: Unsigned"
              description: The nodes stay at the last good commit. "nodeseal status" names the commit and the way out.
      - {eval_time: 12m, alertname: NodesealCommitRefused}

  - name: a halt alerts across a change of leader, and is not also stuck
    interval: 1m
    input_series:
      - {series: 'nodeseal_source_condition{pod="1", source="a", condition="RolledOut", reason="Halted"}', values: 0x9 stale}
      - {series: 'nodeseal_source_condition{pod="2", source="a", condition="RolledOut", reason="Halted"}', values: _x10 0x60}
      - {series: 'nodeseal_source_condition{source="b", condition="RolledOut", reason="RolledOut"}', values: 1x70}
    promql_expr_test:
      - &halted
        eval_time: 10m
        expr: count by (alertname, source) (ALERTS{alertstate="firing", source!=""})
        exp_samples: [{labels: '{alertname="NodesealRolloutHalted", source="a"}', value: 1}]
      - {<<: *halted, eval_time: 70m}

  - name: a rollout is stuck when no node finishes, whatever reasons it goes through
    interval: 1m
    input_series:
      - {series: 'nodeseal_source_condition{cluster="stuck", source="a", condition="RolledOut", reason="Draining"}', values: 0x49 stale}
      - {series: 'nodeseal_source_condition{cluster="stuck", source="a", condition="RolledOut", reason="DrainBlocked"}', values: _x50 0x30}
      - {series: 'nodeseal_nodes{cluster="stuck", group="workers", state="updated"}', values: 0+1x5 5x75}
      - {series: 'nodeseal_source_condition{cluster="slow", source="a", condition="RolledOut", reason="Updating"}', values: 0x80}
      - {series: 'nodeseal_nodes{cluster="slow", group="workers", state="updated"}', values: 0x20 1x20 2x20 3x20}
      - {series: 'nodeseal_source_condition{cluster="night", source="a", condition="RolledOut", reason="OutsideWindow"}', values: 0x80}
      - {series: 'nodeseal_source_condition{cluster="paused", source="a", condition="RolledOut", reason="Paused"}', values: 0x80}
    promql_expr_test:
      - {eval_time: 60m, expr: 'ALERTS{alertstate="firing"}'}
      - eval_time: 70m
        expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="NodesealRolloutStuck", cluster="stuck"}', value: 1}]

  - name: drift and failed nodes alert unless they pass
    interval: 1m
    input_series:
      - {series: 'nodeseal_drifted_nodes{group="workers"}', values: 2x40}
      - {series: 'nodeseal_drifted_nodes{group="repaired"}', values: 0x30 1x10}
      - {series: 'nodeseal_nodes{group="gpu", state="failed"}', values: 1x40}
      - {series: 'nodeseal_nodes{group="workers", state="failed"}', values: 0x40}
    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NodesealNodesDrifted", group="workers"}', value: 1}
          - {labels: '{alertname="NodesealNodesFailed", group="gpu"}', value: 1}

  - name: a source is stale by its own interval, also if it was never read, but not while suspended
    interval: 1m
    input_series:
      - {series: 'nodeseal_source_interval_seconds{source="fresh"}', values: 30x30}
      - {series: 'nodeseal_last_fetch_timestamp_seconds{source="fresh"}', values: 0+60x30}
      - {series: 'nodeseal_source_interval_seconds{source="stale"}', values: 30x30}
      - {series: 'nodeseal_last_fetch_timestamp_seconds{source="stale"}', values: 0x30}
      - {series: 'nodeseal_source_interval_seconds{source="hourly"}', values: 3600x30}
      - {series: 'nodeseal_last_fetch_timestamp_seconds{source="hourly"}', values: 0x30}
      - {series: 'nodeseal_source_interval_seconds{source="never"}', values: 30x30}
      - {series: 'nodeseal_last_fetch_timestamp_seconds{source="suspended"}', values: 0x30}
    promql_expr_test:
      - eval_time: 30m
        expr: count by (source) (ALERTS{alertstate="firing", alertname="NodesealSourceStale"})
        exp_samples: [{labels: '{source="stale"}', value: 1}, {labels: '{source="never"}', value: 1}]

  - name: a key alerts 29 days before its end, and not 31
    interval: 1m
    input_series:
      - {series: 'nodeseal_key_expiry_timestamp_seconds{source="a", person="alice", fingerprint="A1"}', values: 2505600x20}
      - {series: 'nodeseal_key_expiry_timestamp_seconds{source="a", person="bob", fingerprint="B2"}', values: 2678400x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodesealKeyExpiring
        exp_alerts:
          - exp_labels: {severity: warning, source: a, person: alice, fingerprint: A1}
            exp_annotations:
              summary: A signing key of alice lapses within 30 days
              description: Extend or replace A1, or a will refuse what it signs.

  - name: failing applies, failing statuses and a controller that has gone
    interval: 1m
    input_series:
      - {series: 'nodeseal_source_condition{source="a", condition="Ready", reason="ApplyFailed"}', values: 0x70}
      - {series: 'nodeseal_source_condition{source="b", condition="Ready", reason="Suspended"}', values: 0x70}
      - {series: 'nodeseal_source_condition{source="a", condition="Reported", reason="UpToDate"}', values: 1x70}
      - {series: 'nodeseal_source_condition{source="b", condition="Reported", reason="AuthenticationFailed"}', values: 0x70}
      - {series: 'nodeseal_nodes{group="workers", state="updated"}', values: 0x40 stale}
    promql_expr_test:
      - eval_time: 40m
        expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="NodesealApplyFailing", source="a"}', value: 1}]
      - eval_time: 70m
        expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="NodesealApplyFailing", source="a"}', value: 1}
          - {labels: '{alertname="NodesealCommitStatusFailing", source="b"}', value: 1}
          - {labels: '{alertname="NodesealControllerAbsent"}', value: 1}
