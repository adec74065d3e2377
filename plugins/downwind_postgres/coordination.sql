-- What replicas need in order to agree on a leader and to reach it. The engine's own tables come from
-- its migrations, which only a leader runs.

-- One row. `store_key` is the advisory lock, and `mailbox` is where the leader takes messages.
CREATE TABLE downwind_lease (
    store_key bigint NOT NULL,
    holder text NOT NULL DEFAULT '',
    expires timestamptz NOT NULL DEFAULT '-infinity',
    mailbox bigint NOT NULL DEFAULT 0
);

CREATE TABLE downwind_schema (version integer NOT NULL);
INSERT INTO downwind_schema VALUES (0);

-- Each commit counts itself here, and only the holder's can.
CREATE TABLE downwind_fences (
    name text PRIMARY KEY,
    holder text NOT NULL DEFAULT '',
    commits bigint NOT NULL DEFAULT 0
);
INSERT INTO downwind_fences VALUES ('state'), ('logs');

-- Unlogged, since a crash ends every link, and followers then send their requests again.
CREATE UNLOGGED TABLE downwind_messages (
    position bigint GENERATED ALWAYS AS IDENTITY,
    recipient bigint NOT NULL,
    sender bigint NOT NULL,
    kind text NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX ON downwind_messages (recipient, position);
