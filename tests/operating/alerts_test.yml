rule_files: [../../examples/alerts.yml]
tests:
  - name: a healthy engine raises nothing
    interval: 1m
    input_series:
      - {series: 'downwind_tasks{job="a",state="scheduled"}', values: 5x30}
      - {series: 'downwind_tasks_started_total{job="a",executor="loop"}', values: 0+100x30}
      - {series: 'downwind_saturation_ratio{job="a",resource="pool:db"}', values: 1x30}
      - {series: 'downwind_resource_queued{job="a",resource="pool:db"}', values: 0x30}
      - {series: 'downwind_runs_finished_total{job="a",state="failed"}', values: 0+1x30}
      - {series: 'downwind_runs_finished_total{job="a",state="success"}', values: 0+99x30}
      - {series: 'downwind_errors_total{job="a",kind="zombie"}', values: 3x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: an engine in trouble raises each alert
    interval: 1m
    input_series:
      - {series: 'downwind_tasks{job="a",state="scheduled"}', values: 5x30}
      - {series: 'downwind_tasks_started_total{job="a",executor="loop"}', values: 7x30}
      - {series: 'downwind_saturation_ratio{job="a",resource="pool:db"}', values: 1x30}
      - {series: 'downwind_saturation_ratio{job="a",resource="backlog:runs"}', values: 0.9x30}
      - {series: 'downwind_resource_queued{job="a",resource="pool:db"}', values: 5x30}
      - {series: 'downwind_runs_finished_total{job="a",state="failed"}', values: 0+1x30}
      - {series: 'downwind_errors_total{job="a",kind="zombie"}', values: 0+1x30}
      - {series: 'downwind_faults{job="a",kind="store_failing"}', values: 1x30}
      - {series: 'downwind_faults{job="a",kind="broken_files"}', values: 1x30}
      - {series: 'downwind_http_client_responses_total{job="a",status="503"}', values: 0+1x30}
      - {series: 'downwind_task_start_latency_seconds_bucket{job="a",le="300.0"}', values: 0x30}
      - {series: 'downwind_task_start_latency_seconds_bucket{job="a",le="+Inf"}', values: 0+1x30}
      - {series: 'downwind_schedule_delay_seconds_bucket{job="a",le="900.0"}', values: 0x30}
      - {series: 'downwind_schedule_delay_seconds_bucket{job="a",le="+Inf"}', values: 0+1x30}
      - {series: 'downwind_commit_duration_seconds_bucket{job="a",le="1.0"}', values: 0x30}
      - {series: 'downwind_commit_duration_seconds_bucket{job="a",le="+Inf"}', values: 0+1x30}
      - {series: 'downwind_loop_delay_seconds_bucket{job="a",le="1.0"}', values: 0x30}
      - {series: 'downwind_loop_delay_seconds_bucket{job="a",le="+Inf"}', values: 0+1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing", alertname!="DownwindHasNoLeader"}))
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 12}]

  - name: no engine at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="DownwindHasNoLeader"}', value: 1}]
