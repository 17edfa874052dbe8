-- The row that every write of an org locks first.
CREATE TABLE heads (
    org_id bigint PRIMARY KEY,
    size bigint NOT NULL,
    frontier bytea NOT NULL,
    config_version bigint NOT NULL,
    last_action_id bigint NOT NULL,
    last_event_id bigint NOT NULL,
    last_object_id bigint NOT NULL
) /* postgres: WITH (fillfactor = 20) */;

CREATE TABLE ledger_keys (
    org_id bigint PRIMARY KEY,
    origin text NOT NULL,
    signing_key bytea NOT NULL -- sealed
);

CREATE TABLE ledger (
    org_id bigint NOT NULL,
    seq bigint NOT NULL,
    entry bytea NOT NULL,
    nodes bytea NOT NULL, -- hashes of the subtrees that end at this entry, its own first
    PRIMARY KEY (org_id, seq)
);
