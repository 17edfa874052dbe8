CREATE TABLE policies (
    org_id bigint NOT NULL,
    ledger_seq bigint NOT NULL, -- the highest is in force
    digest text NOT NULL,
    document bytea NOT NULL,
    source bytea NOT NULL,
    created_by text NOT NULL,
    created_at bigint NOT NULL,
    PRIMARY KEY (org_id, ledger_seq)
);
CREATE INDEX policies_by_digest ON policies (digest, org_id);

CREATE TABLE agents (
    org_id bigint NOT NULL,
    id text NOT NULL,
    first_action_id bigint NOT NULL,
    alerts double precision NOT NULL,
    rejections double precision NOT NULL,
    scored_at bigint NOT NULL,
    open_holds bigint NOT NULL,
    collapses bigint NOT NULL,
    collapsed_at bigint,
    PRIMARY KEY (id, org_id)
);
CREATE INDEX agents_by_age ON agents (org_id, first_action_id);

-- What moved an agent's score or state.
CREATE TABLE marks (
    org_id bigint NOT NULL,
    agent_id text NOT NULL,
    ledger_seq bigint NOT NULL,
    action_id bigint,
    kind text NOT NULL,
    created_at bigint NOT NULL,
    bii double precision NOT NULL,
    PRIMARY KEY (org_id, agent_id, ledger_seq)
) /* sqlite: WITHOUT ROWID */;

CREATE TABLE actions (
    org_id bigint NOT NULL,
    id bigint NOT NULL,
    agent_id text NOT NULL,
    tool text NOT NULL,
    gate_status text NOT NULL,
    rule bytea,
    reason bytea NOT NULL,
    bii_before double precision NOT NULL,
    bii double precision NOT NULL,
    policy_digest text NOT NULL,
    ledger_seq bigint NOT NULL,
    created_at bigint NOT NULL,
    arguments bytea, -- sealed; NULL once erased
    PRIMARY KEY (org_id, id)
);
CREATE INDEX actions_by_agent ON actions (agent_id, org_id, id);

CREATE TABLE holds (
    org_id bigint NOT NULL,
    action_id bigint NOT NULL,
    agent_id text NOT NULL,
    fingerprint bytea, -- NULL once the same action would be judged anew
    review text NOT NULL,
    timeout bigint NOT NULL,
    expires_at bigint NOT NULL,
    escalated_by text,
    escalation_note bytea,
    reviewer text,
    note bytea,
    reviewed_at bigint,
    used_at bigint,
    PRIMARY KEY (org_id, action_id)
);
CREATE INDEX holds_by_review ON holds (review, org_id, action_id);
CREATE INDEX holds_by_agent ON holds (agent_id, review, org_id, action_id);
CREATE INDEX live_holds ON holds (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX live_holds_by_expiry ON holds (expires_at) WHERE fingerprint IS NOT NULL;

-- How far `--keep-args` has got.
CREATE TABLE erasures (
    org_id bigint PRIMARY KEY,
    through_action_id bigint NOT NULL
);
