-- Who must approve the hold, as JSON. It is NULL if none of its rules has a `review`.
ALTER TABLE holds ADD COLUMN panel bytea;

-- The groups that a hold's reviews name.
CREATE TABLE hold_groups (
    group_name text NOT NULL,
    org_id bigint NOT NULL,
    action_id bigint NOT NULL,
    PRIMARY KEY (group_name, org_id, action_id)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE approvals (
    org_id bigint NOT NULL,
    action_id bigint NOT NULL,
    key_id bigint NOT NULL, -- a key, or a person who signed in
    person text NOT NULL,
    note bytea,
    created_at bigint NOT NULL,
    ended boolean NOT NULL,
    PRIMARY KEY (org_id, action_id, key_id)
);
CREATE INDEX approvals_by_key ON approvals (key_id);

-- The ids of the rules behind the event, as JSON, for a replay to a webhook with `rules`.
ALTER TABLE events ADD COLUMN rules bytea;
