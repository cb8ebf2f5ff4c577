# A Prometheus for one machine, on which `gorun gpu metrics --listen 9396` runs.
global:
  scrape_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gorun
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9396"]
