# Prometheus for the compose demo. The intervals are short so that the tour
# shows up on the dashboard as it happens; 15s to 30s suits production.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ext-limiter
    static_configs:
      - targets: [limiter-1:8080, limiter-2:8080]
