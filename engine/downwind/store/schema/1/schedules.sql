-- Every DAG that an engine has had code for. A schedule's position is kept here, not read from its runs,
-- so that deleting history repeats nothing. `last_*` is the latest scheduled run, `next_*` the coming one.
CREATE TABLE dags (
    dag_id TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    file TEXT NOT NULL,
    active INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    schedule_digest TEXT NOT NULL,
    last_start REAL,
    last_end REAL,
    next_start REAL,
    next_end REAL,
    next_run_after REAL,
    is_new INTEGER NOT NULL,
    -- The last leap over missed runs, which is undone if the clock turns out to have been ahead.
    skipped_from_start REAL,
    skipped_from_end REAL,
    skipped_to REAL
);

CREATE TABLE assets (
    asset TEXT PRIMARY KEY,
    latest_event INTEGER NOT NULL
);

CREATE TABLE asset_events (
    event_key INTEGER PRIMARY KEY,
    asset TEXT NOT NULL,
    created REAL NOT NULL,
    payload TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    dag_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    map_index INTEGER NOT NULL
);
CREATE INDEX asset_events_by_asset ON asset_events (asset, event_key);
CREATE INDEX asset_events_by_age ON asset_events (created);
CREATE UNIQUE INDEX asset_events_by_key ON asset_events (asset, idempotency_key) WHERE idempotency_key <> '';

-- The events after `consumed` wait for the DAG, whether or not its code is loaded.
CREATE TABLE asset_listeners (
    asset TEXT NOT NULL,
    dag_id TEXT NOT NULL,
    consumed INTEGER NOT NULL,
    PRIMARY KEY (asset, dag_id)
);

CREATE TABLE consumed_events (
    run_key INTEGER NOT NULL,
    asset TEXT NOT NULL,
    after_event INTEGER NOT NULL,
    through_event INTEGER NOT NULL,
    PRIMARY KEY (run_key, asset)
);
CREATE INDEX consumed_events_by_asset ON consumed_events (asset, through_event);

CREATE TABLE missed_deadlines (
    run_key INTEGER NOT NULL,
    name TEXT NOT NULL,
    due REAL NOT NULL,
    PRIMARY KEY (run_key, name)
);

CREATE TABLE backfills (
    backfill_key INTEGER PRIMARY KEY,
    dag_id TEXT NOT NULL,
    finished INTEGER NOT NULL,
    updated REAL NOT NULL,
    progress TEXT NOT NULL
);

-- Only the runs that a backfill is still waiting for.
CREATE TABLE backfill_runs (
    run_key INTEGER PRIMARY KEY,
    backfill_key INTEGER NOT NULL
);
