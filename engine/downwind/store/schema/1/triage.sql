-- Operators look for failures, which are few. Rows that never fail cost these indexes no writes.
CREATE INDEX runs_failed ON runs (run_key) WHERE state = 'failed';
CREATE INDEX runs_failed_by_dag ON runs (dag_id, run_key) WHERE state = 'failed';
CREATE INDEX task_instances_failed ON task_instances (run_key, task_id, map_index)
    WHERE state IN ('failed', 'upstream_failed');
