-- One row for each key of each counter, however many calls it has counted.
CREATE TABLE counters (
    slot bytea PRIMARY KEY, -- a keyed hash of the org, the counter and the key
    org_id bigint NOT NULL,
    counter_id bigint NOT NULL,
    changed_by bigint NOT NULL, -- rounded up, so that most changes leave the index alone
    buckets bytea NOT NULL -- sealed, since an amount comes from a call's arguments
) /* postgres: WITH (fillfactor = 50) */;
CREATE INDEX counters_by_age ON counters (org_id, counter_id, changed_by);

-- The values of the counters that the reviewer is shown: sealed, and NULL once the hold has ended.
ALTER TABLE holds ADD COLUMN readings bytea;

-- A keyed hash of the org and `context.conversation_id`. It is NULL for an action of format 1.
ALTER TABLE actions ADD COLUMN conversation bytea;
