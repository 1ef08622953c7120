# promtool test rules alerts.test.yml
# ALERTS lists all that fire, so each case also shows that no other alert does.
rule_files: [alerts.yml]

tests:
  - name: a healthy tree, with a restart, a relay, a few bad records and a drift a minute
    interval: 1m
    input_series:
      - {series: 'up{job="peerd", instance="a"}', values: 1x56 0 1x2}
      - {series: 'peerd_state{instance="a", monitor="mean", state="isolated"}', values: 0x57 1 1}
      - {series: 'peerd_state{instance="a", monitor="mean", state="warming"}', values: 1 0x59}
      - {series: 'peerd_info{instance="a", cluster="c", root="a"}', values: 1x60}
      - {series: 'peerd_info{instance="relay", cluster="c", root="a"}', values: 1x60}
      - {series: 'peerd_info{instance="other", cluster="d", root="other"}', values: 1x60}
      - {series: 'peerd_peers{instance="a"}', values: 2x60}
      - {series: 'peerd_expected_peers{instance="a"}', values: 2x60}
      - {series: 'peerd_window_idle_seconds{instance="a"}', values: 1x60}
      - {series: 'peerd_window_idle_seconds{instance="relay"}', values: 3600+60x60}
      - {series: 'peerd_points_accepted_total{instance="a"}', values: 0+100x60}
      - {series: 'peerd_points_rejected_total{instance="a"}', values: 0+1x60}
      - {series: 'peerd_points_accepted_total{instance="relay"}', values: 0x60}
      - {series: 'peerd_points_rejected_total{instance="relay"}', values: 0x60}
      - {series: 'peerd_models_total{instance="a", monitor="kmeans", reason="drift"}', values: 0+1x60}
      - {series: 'peerd_threshold_known{instance="a"}', values: 1x60}
      - {series: 'peerd_threshold_exceeded{instance="a"}', values: 0x30 1 0x29}
      - {series: 'peerd_checkpoint_failures_total{instance="a"}', values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 59m, exp_samples: []}

  - name: one peer is down and another is cut off
    interval: 1m
    input_series:
      - {series: 'up{job="peerd", instance="a"}', values: 1x70}
      - {series: 'up{job="peerd", instance="c"}', values: 0x10}
      - {series: 'peerd_state{instance="b", monitor="mean", state="isolated"}', values: 1x10}
      - {series: 'peerd_info{instance="a", cluster="c", root="a"}', values: 1x10}
      - {series: 'peerd_info{instance="b", cluster="c", root="b"}', values: 1x10}
      - {series: 'peerd_peers{instance="a"}', values: 3x10}
      - {series: 'peerd_peers{instance="b"}', values: 1x10}
      - {series: 'peerd_expected_peers{instance="a"}', values: 5x10}
      - {series: 'peerd_threshold_known{instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PeerdDown", instance="c"}', value: 1}
          - {labels: '{alertname="PeerdIsolated", instance="b"}', value: 1}
          - {labels: '{alertname="PeerdPartitioned"}', value: 1}
          - {labels: '{alertname="PeerdPeersMissing"}', value: 1}
          - {labels: '{alertname="PeerdThresholdUnknown", instance="b"}', value: 1}
    alert_rule_test:
      - alertname: PeerdPeersMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The largest tree lacks 2 of the expected peers.}

  - name: feeds stop, break or never start
    interval: 1m
    input_series:
      - {series: 'up{job="peerd", instance="a"}', values: 1x70}
      - {series: 'peerd_window_idle_seconds{instance="stopped"}', values: 0+60x70}
      - {series: 'peerd_points_accepted_total{instance="stopped"}', values: 500x70}
      - {series: 'peerd_window_idle_seconds{instance="restored"}', values: 0+60x70}
      - {series: 'peerd_points_accepted_total{instance="restored"}', values: 0x70}
      - {series: 'peerd_window_points{instance="restored"}', values: 500x70}
      - {series: 'peerd_points_accepted_total{instance="broken"}', values: 0+75x70}
      - {series: 'peerd_points_rejected_total{instance="broken"}', values: 0+25x70}
      - {series: 'peerd_state{instance="unfed", monitor="kmeans", state="warming"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 62m
        exp_samples:
          - {labels: '{alertname="PeerdNoData", instance="stopped"}', value: 1}
          - {labels: '{alertname="PeerdNoData", instance="restored"}', value: 1}
          - {labels: '{alertname="PeerdRejectingRecords", instance="broken"}', value: 1}
          - {labels: '{alertname="PeerdNoModel", instance="unfed"}', value: 1}
    alert_rule_test:
      - alertname: PeerdRejectingRecords
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: warning, instance: broken}
            exp_annotations: {summary: broken rejects 25% of its records.}

  - name: what all peers see alike fires once, and a full disk fires where it is
    interval: 1m
    input_series:
      - {series: 'up{job="peerd", instance="a"}', values: 1x70}
      - {series: 'peerd_drifting{instance="a"}', values: 1x45}
      - {series: 'peerd_drifting{instance="b"}', values: 1x45}
      - {series: 'peerd_sites{instance="b", state="silent"}', values: 1x45}
      - {series: 'peerd_threshold_exceeded{instance="a"}', values: 1x45}
      - {series: 'peerd_threshold_exceeded{instance="b"}', values: 1x45}
      - {series: 'peerd_models_total{instance="a", monitor="kmeans", reason="drift"}', values: 0+20x45}
      - {series: 'peerd_models_total{instance="b", monitor="kmeans", reason="drift"}', values: 0+20x45}
      - {series: 'peerd_checkpoint_failures_total{instance="b"}', values: 0+2x45}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="PeerdThresholdExceeded"}', value: 1}
          - {labels: '{alertname="PeerdDrifting"}', value: 1}
          - {labels: '{alertname="PeerdSitesInTrouble", instance="b"}', value: 1}
          - {labels: '{alertname="PeerdRebuildingOften"}', value: 1}
          - {labels: '{alertname="PeerdCheckpointsFailing", instance="b"}', value: 1}

  - name: every peer is gone, and with them their DNS records
    interval: 1m
    input_series:
      - {series: 'up{job="peerd", instance="a"}', values: 1x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="PeerdAllGone"}', value: 1}
