# prometheus --config.file=examples/monitoring/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: threadkeep
    static_configs:
      # List every process, workers too, and not a load balancer: each counts for itself.
      - targets: ["127.0.0.1:2024"]
    # With auth on, a file that holds the API key of a user with the role admin:
    # authorization:
    #   credentials_file: threadkeep-key
