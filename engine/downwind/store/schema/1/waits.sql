-- Signals are facts: each is set once, and kept for waits that start later.
CREATE TABLE signals (
    name TEXT PRIMARY KEY,
    payload TEXT NOT NULL,
    created REAL NOT NULL
);
CREATE INDEX signals_by_age ON signals (created);

-- The runs that task instances have started, so that a later try finds its own again.
CREATE TABLE child_runs (
    run_key INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    dag_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    retries_spent INTEGER NOT NULL,
    PRIMARY KEY (run_key, task_id, map_index, generation, ordinal)
);
CREATE INDEX child_runs_by_child ON child_runs (dag_id, run_id);
