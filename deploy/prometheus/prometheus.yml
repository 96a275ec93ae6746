global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List each replica here. A replica answers for all its workers.
  - job_name: idum
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["idum:8000"]
