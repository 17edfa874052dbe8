-- The shadow policies that covered the call, and what the others said: JSON, or NULL if none did.
ALTER TABLE actions ADD COLUMN shadow_note bytea;

-- How far along the ledger each version of a shadow policy has got. A finished one is deleted.
CREATE TABLE shadow_cursors (
    org_id bigint NOT NULL,
    version_seq bigint NOT NULL, -- the version's `ledger_seq`
    policy text NOT NULL,
    through_seq bigint NOT NULL,
    through_action_id bigint NOT NULL,
    until_seq bigint, -- NULL while the version is in force
    owns_counters boolean NOT NULL, -- false once the policy has left shadow mode
    node text, -- the node that last moved it, and when
    moved_at bigint NOT NULL,
    PRIMARY KEY (org_id, version_seq)
);

-- A row has the verdicts on up to 100 calls, so that saving them holds the writer only briefly.
-- A call that its cursor has passed, and that has no verdict here, was skipped.
CREATE TABLE shadow_verdicts (
    org_id bigint NOT NULL,
    policy text NOT NULL,
    last_action_id bigint NOT NULL,
    verdicts bytea NOT NULL, -- JSON
    PRIMARY KEY (org_id, policy, last_action_id)
);

-- One row for each way in which calls were judged, so that a report reads no actions.
CREATE TABLE shadow_totals (
    org_id bigint NOT NULL,
    policy text NOT NULL,
    digest text NOT NULL,
    slot bytea PRIMARY KEY, -- a hash of those three and of the comparison
    total bytea NOT NULL -- JSON
);
CREATE INDEX shadow_totals_by_version ON shadow_totals (policy, digest, org_id);
