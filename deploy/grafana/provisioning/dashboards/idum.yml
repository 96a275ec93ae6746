apiVersion: 1
providers:
  - name: idum
    type: file
    options:
      path: /etc/grafana/dashboards
