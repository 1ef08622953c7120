# For a scrape job named peerd. The times suit streams with a point every few minutes or faster.
groups:
  - name: peerd
    rules:
      - alert: PeerdDown
        expr: up{job="peerd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: PeerdAllGone
        # Under DNS discovery a peer that is gone is no target, so it has no `up` to be 0.
        expr: absent(up{job="peerd"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No peer can be scraped."

      - alert: PeerdIsolated
        expr: peerd_state{monitor="mean", state="isolated"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no other peer. Its hints say why."

      - alert: PeerdPeersMissing
        expr: max by (job) (peerd_expected_peers) - max by (job) (peerd_peers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The largest tree lacks {{ $value }} of the expected peers."

      - alert: PeerdPartitioned
        expr: count by (job, cluster) (count by (job, cluster, root) (peerd_info)) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has {{ $value }} roots, each with its own model."

      - alert: PeerdNoData
        # A peer that has never held a point may be there only to relay, so it is left alone.
        expr: peerd_window_idle_seconds > 3600 and (peerd_points_accepted_total > 0 or peerd_window_points > 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had no point for over an hour."

      - alert: PeerdRejectingRecords
        expr: >-
          rate(peerd_points_rejected_total[10m])
          / (rate(peerd_points_rejected_total[10m]) + rate(peerd_points_accepted_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its records."

      - alert: PeerdNoModel
        expr: peerd_state{state="warming"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no {{ $labels.monitor }} model. Is any peer being fed?"

      - alert: PeerdRebuildingOften
        expr: max by (job, monitor) (rate(peerd_models_total{reason="drift"}[10m])) * 60 > 6
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.monitor }} model is rebuilt over six times a minute. Raise tolerance or window."

      - alert: PeerdDrifting
        expr: max by (job) (peerd_drifting) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The data has drifted from its baseline. Any peer's dashboard names the fields and sites."

      - alert: PeerdSitesInTrouble
        expr: peerd_sites{state=~"unusual|rejecting|silent"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} {{ $labels.state }} site(s)."

      - alert: PeerdThresholdExceeded
        expr: max by (job) (peerd_threshold_exceeded) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The global mean is past the threshold."

      - alert: PeerdThresholdUnknown
        expr: peerd_threshold_known == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot judge the threshold: data or peers are missing."

      - alert: PeerdCheckpointsFailing
        expr: increase(peerd_checkpoint_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its checkpoint. Its log says why."
