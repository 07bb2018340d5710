apiVersion: 1

providers:
  - name: ext-limiter
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
