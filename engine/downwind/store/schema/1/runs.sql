-- Times are POSIX timestamps. Where a column is NOT NULL, 0 or '' means "none":
-- binding a NULL from Python costs as much as fifteen numbers.

CREATE TABLE plans (
    version TEXT PRIMARY KEY,
    dag_id TEXT NOT NULL,
    plan TEXT NOT NULL
);

CREATE TABLE runs (
    run_key INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    version TEXT NOT NULL,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    reason TEXT NOT NULL,
    generation INTEGER NOT NULL,
    dag_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    created REAL NOT NULL,
    run_after REAL NOT NULL,
    run_type TEXT NOT NULL,
    conf TEXT NOT NULL,
    logical_date REAL,
    interval_start REAL,
    interval_end REAL
);
CREATE UNIQUE INDEX runs_by_id ON runs (dag_id, run_id);
CREATE INDEX runs_by_age ON runs (dag_id, run_key);
CREATE INDEX runs_by_logical_date ON runs (dag_id, logical_date) WHERE logical_date IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (run_key) WHERE ended = 0;

-- A task of the run's plan that has no row is in state 'none'. Rows in state 'removed' are not shown:
-- the head of a mapped task once it has expanded, and whatever a clear has dropped.
CREATE TABLE task_instances (
    run_key INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    state TEXT NOT NULL,
    try_number INTEGER NOT NULL,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    result TEXT NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (run_key, task_id, map_index)
) WITHOUT ROWID;

-- Every try but the current one of an instance that is under way or has succeeded.
CREATE TABLE tries (
    run_key INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    try_number INTEGER NOT NULL,
    state TEXT NOT NULL,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    error TEXT NOT NULL,
    traceback TEXT NOT NULL,
    PRIMARY KEY (run_key, task_id, map_index, try_number)
);

-- Pushed values, and results too long for task_instances, whose every seek would have to read them.
CREATE TABLE xcoms (
    run_key INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run_key, task_id, map_index, name)
);

CREATE TABLE callbacks (
    callback_key INTEGER PRIMARY KEY,
    run_key INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL,
    kind TEXT NOT NULL,
    try_number INTEGER NOT NULL,
    reason TEXT NOT NULL,
    crashes INTEGER NOT NULL
);
