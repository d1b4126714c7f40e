# The thresholds are starting points. Figures from the database are the same on every replica, hence max().
groups:
  - name: threadkeep
    rules:
      - alert: ThreadkeepDown
        expr: up{job="threadkeep"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} doesn't answer scrapes. Check the process, and the scraper's API key."

      - alert: ThreadkeepDatabaseDown
        expr: threadkeep_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from PostgreSQL."

      - alert: ThreadkeepQueueStuck
        expr: max(threadkeep_queue_oldest_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A run has waited {{ $value | humanizeDuration }} for a worker. Start another one."

      - alert: ThreadkeepRunsFailing
        expr: |
          sum by (graph) (rate(threadkeep_runs_total{status=~"error|timeout"}[10m]))
            / sum by (graph) (rate(threadkeep_runs_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.graph }} fail."

      - alert: ThreadkeepToolFailing
        expr: |
          sum by (tool) (rate(threadkeep_tool_calls_total{outcome=~"failed|timed_out|bad_output"}[10m]))
            / sum by (tool) (rate(threadkeep_tool_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} fail."

      - alert: ThreadkeepModelFailing
        expr: |
          sum by (model) (rate(threadkeep_model_calls_total{outcome="failed"}[10m]))
            / sum by (model) (rate(threadkeep_model_calls_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} fail."

      - alert: ThreadkeepSlowFirstToken
        expr: histogram_quantile(0.95, sum by (model, le) (rate(threadkeep_first_token_seconds_bucket[10m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} takes {{ $value | humanizeDuration }} to start its slower replies."

      - alert: ThreadkeepAgentsLooping
        expr: sum(increase(threadkeep_guard_trips_total{guard=~"max_steps|repeated_call"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Agents keep being stopped in loops. Search the log for "an agent stopped early".

      - alert: ThreadkeepApprovalWaiting
        expr: max(threadkeep_approval_oldest_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "An approval has waited {{ $value | humanizeDuration }}. GET /approvals lists it."

      - alert: ThreadkeepMcpServerDown
        expr: threadkeep_mcp_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} is down on {{ $labels.instance }}. GET /mcp-servers has the cause."

      - alert: ThreadkeepMcpServerRestarting
        expr: increase(threadkeep_mcp_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} keeps restarting on {{ $labels.instance }}."

      - alert: ThreadkeepPoolExhausted
        expr: threadkeep_pool_waiting > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits for database connections. Raise THREADKEEP_POOL_SIZE."
