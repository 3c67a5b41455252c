# Each alert is quiet at first, then fires for n1 and not for n2, which is close but healthy.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'sidelight_findings{instance="n1", job_id="7", rule="hang", cause="rank_stuck", severity="error"}'
        values: _x1 1x20
      - series: 'sidelight_findings{instance="n2", job_id="8", rule="hang", cause="rank_busy", severity="warning"}'
        values: 1x21
    alert_rule_test:
      - {alertname: SidelightJobHung, eval_time: 0m, exp_alerts: []}
      - alertname: SidelightJobHung
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical, job_id: "7", rule: hang, cause: rank_stuck}
            exp_annotations: {summary: "Job 7 is hung on n1 (rank_stuck)"}
  - interval: 1m
    input_series:
      - series: 'sidelight_findings{instance="n1", job_id="7", rule="oom", cause="cgroup_limit", severity="error"}'
        values: _x1 1x20
      - series: 'sidelight_findings{instance="n2", job_id="8", rule="crash", cause="terminated", severity="info"}'
        values: 1x21
    alert_rule_test:
      - {alertname: SidelightJobDied, eval_time: 0m, exp_alerts: []}
      - alertname: SidelightJobDied
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical, job_id: "7", rule: oom, cause: cgroup_limit}
            exp_annotations: {summary: "Job 7 died on n1 (cgroup_limit)"}
  - interval: 1m
    input_series:
      - series: 'sidelight_findings{instance="n1", job_id="7", rank="3", rule="straggler", cause="gc", severity="warning"}'
        values: 1x20
      - series: 'sidelight_findings{instance="n2", job_id="8", rank="0", rule="straggler", cause="io", severity="warning"}'
        values: _x12 1x8
    alert_rule_test:
      - {alertname: SidelightStraggler, eval_time: 4m, exp_alerts: []}
      - alertname: SidelightStraggler
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job_id: "7", rank: "3", rule: straggler, cause: gc}
            exp_annotations: {summary: "Rank 3 holds up job 7 (gc)"}
  - interval: 1m
    input_series:
      - series: 'sidelight_findings{instance="n1", job_id="7", rule="slowdown", cause="python", severity="warning"}'
        values: 1x20
      - series: 'sidelight_findings{instance="n2", job_id="8", rule="slowdown", cause="unknown", severity="info"}'
        values: 1x20
      - series: 'sidelight_finding_gain_ratio{instance="n1", job_id="7", rule="bottleneck", cause="dataloader"}'
        values: 0.6x20
      - series: 'sidelight_finding_gain_ratio{instance="n2", job_id="8", rule="stalls", cause="gc"}'
        values: 0.1x20
      - series: 'sidelight_finding_limit_in_seconds{instance="n1", job_id="7", rule="memory_growth", cause="host_memory"}'
        values: 3600x20
      - series: 'sidelight_finding_limit_in_seconds{instance="n2", job_id="8", rule="memory_growth", cause="descriptors"}'
        values: 80000x20
    alert_rule_test:
      - alertname: SidelightSlowdown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job_id: "7", rule: slowdown, cause: python}
            exp_annotations: {summary: "Job 7 has become slower on n1 (python)"}
      - {alertname: SidelightTimeWasted, eval_time: 14m, exp_alerts: []}
      - alertname: SidelightTimeWasted
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job_id: "7", rule: bottleneck, cause: dataloader}
            exp_annotations: {summary: "Job 7 loses 60% of its time (dataloader)"}
      - alertname: SidelightMemoryGrowing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job_id: "7", rule: memory_growth, cause: host_memory}
            exp_annotations: {summary: "Job 7 will run out of host_memory in 1h 0m 0s"}
  - interval: 1m
    input_series:
      - series: 'sidelight_cpu_throttled_seconds_total{instance="n1", job_id="7"}'
        values: 0+20x20
      - series: 'sidelight_cpu_throttled_seconds_total{instance="n2", job_id="7"}'
        values: 0+3x20
    alert_rule_test:
      - {alertname: SidelightCpuThrottled, eval_time: 4m, exp_alerts: []}
      - alertname: SidelightCpuThrottled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job_id: "7"}
            exp_annotations: {summary: "A CPU quota holds back job 7 on n1"}
  - interval: 1m
    input_series:
      - series: 'sidelight_findings{instance="n1", rule="gpu_fault", cause="xid", severity="error"}'
        values: _x1 1x20
      - series: 'sidelight_findings{instance="n2", rule="gpu_fault", cause="thermal", severity="warning"}'
        values: 1x21
      - series: 'sidelight_findings{instance="n2", rule="cuda_error", cause="application_xid", severity="error"}'
        values: 1x21
    alert_rule_test:
      - {alertname: SidelightGpuFault, eval_time: 0m, exp_alerts: []}
      - alertname: SidelightGpuFault
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: critical, rule: gpu_fault, cause: xid}
            exp_annotations: {summary: "A GPU of n1 has a fault (xid)"}
  - interval: 1m
    input_series:
      - series: 'sidelight_nic_link_downs_total{instance="n1", device="mlx5_0/1"}'
        values: 0x9 1x10
      - series: 'sidelight_nic_link_downs_total{instance="n2", device="mlx5_0/1"}'
        values: 3x20
    alert_rule_test:
      - {alertname: SidelightLinkFlapping, eval_time: 9m, exp_alerts: []}
      - alertname: SidelightLinkFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, device: mlx5_0/1}
            exp_annotations: {summary: "mlx5_0/1 of n1 went down"}
  - interval: 1m
    input_series:
      - series: 'sidelight_nic_retransmits_total{instance="n1", device="mlx5_0/1"}'
        values: 0+6000x20
      - series: 'sidelight_nic_retransmits_total{instance="n2", device="mlx5_0/1"}'
        values: 0+60x20
    alert_rule_test:
      - {alertname: SidelightRetransmits, eval_time: 4m, exp_alerts: []}
      - alertname: SidelightRetransmits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, device: mlx5_0/1}
            exp_annotations: {summary: "mlx5_0/1 of n1 is losing packets"}
  - interval: 1m
    input_series:
      - series: 'up{instance="n1", job="sidelight"}'
        values: 0x20
      - series: 'up{instance="n2", job="other"}'
        values: 0x20
    alert_rule_test:
      - {alertname: SidelightDown, eval_time: 1m, exp_alerts: []}
      - alertname: SidelightDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning, job: sidelight}
            exp_annotations: {summary: "The monitor of n1 is down or stalled"}
  - interval: 1m
    input_series:
      - series: 'sidelight_capture_age_seconds{instance="n1"}'
        values: 0+60x20
      - series: 'sidelight_capture_age_seconds{instance="n2"}'
        values: 0.3x20
    alert_rule_test:
      - {alertname: SidelightDown, eval_time: 2m, exp_alerts: []}
      - alertname: SidelightDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations: {summary: "The monitor of n1 is down or stalled"}
  - interval: 1m
    input_series:
      - series: 'sidelight_recording{instance="n1"}'
        values: 0x20
      - series: 'sidelight_recording{instance="n2"}'
        values: 1x20
    alert_rule_test:
      - {alertname: SidelightNotRecording, eval_time: 1m, exp_alerts: []}
      - alertname: SidelightNotRecording
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations: {summary: "The flight recorder of n1 cannot write to its disk"}
  - interval: 1m
    input_series:
      - series: 'sidelight_lost_events_total{instance="n1"}'
        values: 0+50x20
      - series: 'sidelight_events_total{instance="n1"}'
        values: 0+1000x20
      - series: 'sidelight_lost_events_total{instance="n2"}'
        values: 0+5x20
      - series: 'sidelight_events_total{instance="n2"}'
        values: 0+1000x20
    alert_rule_test:
      - {alertname: SidelightLosingEvents, eval_time: 4m, exp_alerts: []}
      - alertname: SidelightLosingEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n1, severity: warning}
            exp_annotations: {summary: "The monitor of n1 loses over 1% of its events"}
