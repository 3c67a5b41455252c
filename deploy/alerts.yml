# Prometheus alert rules for `sidelight monitor`. Test: promtool test rules alerts_test.yml
groups:
  - name: sidelight-jobs
    rules:
      - alert: SidelightJobHung
        expr: sidelight_findings{rule=~"hang|collective_mismatch", severity="error"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_id }} is hung on {{ $labels.instance }} ({{ $labels.cause }})"
      - alert: SidelightJobDied
        expr: sidelight_findings{rule=~"crash|oom", severity="error"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_id }} died on {{ $labels.instance }} ({{ $labels.cause }})"
      - alert: SidelightStraggler
        expr: sidelight_findings{rule="straggler", severity!="info"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.rank }} holds up job {{ $labels.job_id }} ({{ $labels.cause }})"
      - alert: SidelightSlowdown
        expr: sidelight_findings{rule="slowdown", severity!="info"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} has become slower on {{ $labels.instance }} ({{ $labels.cause }})"
      - alert: SidelightTimeWasted
        expr: sidelight_finding_gain_ratio{rule=~"bottleneck|stalls"} >= 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} loses {{ $value | humanizePercentage }} of its time ({{ $labels.cause }})"
      - alert: SidelightMemoryGrowing
        expr: sidelight_finding_limit_in_seconds < 6 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} will run out of {{ $labels.cause }} in {{ $value | humanizeDuration }}"
      - alert: SidelightCpuThrottled
        expr: rate(sidelight_cpu_throttled_seconds_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A CPU quota holds back job {{ $labels.job_id }} on {{ $labels.instance }}"

  - name: sidelight-nodes
    rules:
      # An Xid that an application caused is a finding of the rule cuda_error, and fires nothing here.
      - alert: SidelightGpuFault
        expr: sidelight_findings{rule="gpu_fault", severity="error"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A GPU of {{ $labels.instance }} has a fault ({{ $labels.cause }})"
      - alert: SidelightLinkFlapping
        expr: increase(sidelight_nic_link_downs_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} went down"
      - alert: SidelightRetransmits
        expr: rate(sidelight_nic_retransmits_total[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is losing packets"

  - name: sidelight-itself
    rules:
      - alert: SidelightDown
        expr: up{job="sidelight"} == 0 or sidelight_capture_age_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The monitor of {{ $labels.instance }} is down or stalled"
      - alert: SidelightNotRecording
        expr: sidelight_recording == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The flight recorder of {{ $labels.instance }} cannot write to its disk"
      - alert: SidelightLosingEvents
        expr: rate(sidelight_lost_events_total[5m]) > 0.01 * rate(sidelight_events_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The monitor of {{ $labels.instance }} loses over 1% of its events"
