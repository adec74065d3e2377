-- The replies to followers' commands, until the followers are known to have them.
-- One row holds all that one commit did for one follower; `highest` is the highest request number in it.
CREATE TABLE receipts (
    sender TEXT NOT NULL,
    highest INTEGER NOT NULL,
    created REAL NOT NULL,
    replies TEXT NOT NULL,
    PRIMARY KEY (sender, highest)
);
