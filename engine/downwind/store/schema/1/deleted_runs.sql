-- Runs that are gone from `runs`, while their other rows and their logs are removed a slice at a time.
CREATE TABLE deleted_runs (
    run_key INTEGER PRIMARY KEY
);
