# Prometheus alert rules for downwind. The thresholds are starting points: set them to suit your DAGs.
groups:
  - name: downwind-latency
    rules:
      - alert: DownwindTasksStartLate
        expr: histogram_quantile(0.99, sum by (job, le) (rate(downwind_task_start_latency_seconds_bucket[5m]))) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Ready tasks wait over a minute for a slot. `downwind top` shows which pool or executor is full.
      - alert: DownwindSchedulesStartLate
        expr: histogram_quantile(0.9, sum by (job, le) (rate(downwind_schedule_delay_seconds_bucket[30m]))) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Scheduled runs start over five minutes late. Look for a full max_active_runs, or a catch-up.
      - alert: DownwindCommitsAreSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(downwind_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Commits take over half a second. Check the disk.
      - alert: DownwindLoopIsBlocked
        expr: histogram_quantile(0.99, sum by (job, le) (rate(downwind_loop_delay_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The event loop is held up. The engine's log names the task and the line.

  - name: downwind-load
    rules:
      - alert: DownwindHasNoLeader
        expr: absent(downwind_tasks)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No running engine is being scraped.
      - alert: DownwindIsStalled
        expr: >-
          sum by (job) (downwind_tasks{state="scheduled"}) > 0
          and sum by (job) (rate(downwind_tasks_started_total[15m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tasks are ready, but none has started for a quarter of an hour. Ask `downwind tasks explain`.

  - name: downwind-saturation
    rules:
      - alert: DownwindResourceIsFull
        expr: downwind_saturation_ratio >= 1 and downwind_resource_queued > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} is full, and tasks are queued for it."
      - alert: DownwindBacklogIsFilling
        expr: downwind_saturation_ratio{resource="backlog:runs"} > 0.8
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Runs are triggered faster than they end. When the backlog is full, triggers wait or are refused.

  - name: downwind-errors
    rules:
      - alert: DownwindStoreIsFailing
        expr: downwind_faults{kind="store_failing"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Commits fail, so nothing starts. The engine's log says why.
      - alert: DownwindCodeIsMissing
        expr: downwind_faults{kind=~"broken_files|runs_without_code"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "There are {{ $labels.kind }}. See `downwind dags list-import-errors`."
      - alert: DownwindRunsFail
        expr: >-
          sum by (job) (rate(downwind_runs_finished_total{state="failed"}[15m]))
          / sum by (job) (rate(downwind_runs_finished_total[15m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of runs fail. See `downwind tasks instances --state failed`.
      - alert: DownwindNeedsAttention
        expr: increase(downwind_errors_total{kind=~"sla_miss|zombie|log"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "There was an error of kind {{ $labels.kind }}."
      - alert: DownwindHttpErrors
        expr: >-
          sum by (job) (rate(downwind_http_client_responses_total{status=~"5..|429|error"}[5m]))
          / sum by (job) (rate(downwind_http_client_responses_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the requests of HTTP sensors and operators fail.
