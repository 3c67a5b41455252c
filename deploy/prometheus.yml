# A Prometheus configuration for monitors that are listed in targets.json, as
#   [{"targets": ["node1:9464", "node2:9464"]}]
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: sidelight
    # pod, namespace and container name the traced job, not the monitor.
    honor_labels: true
    file_sd_configs:
      - files: [targets.json]
