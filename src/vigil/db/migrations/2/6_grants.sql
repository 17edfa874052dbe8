-- The parts and grant texts of a call that was asked or held: sealed, and erased with `arguments`.
ALTER TABLE actions ADD COLUMN objections bytea;

-- Every rule that held the call, as JSON. It is NULL for a hold of format 1.
ALTER TABLE holds ADD COLUMN rules bytea;
-- The grants that allowed the call, as JSON.
ALTER TABLE holds ADD COLUMN grant_ids bytea;

-- Ending a grant deletes its row. The ledger keeps its history.
CREATE TABLE grants (
    org_id bigint NOT NULL,
    id bigint NOT NULL,
    coverage bytea NOT NULL, -- keyed hash of org, agent, conversation, policy, rule and text
    agent_id text NOT NULL,
    action_id bigint NOT NULL, -- the released hold
    objection bigint NOT NULL, -- which of that action's objections has the text, from 0
    rule bytea,
    policy text NOT NULL,
    policy_digest text NOT NULL,
    key_id bigint NOT NULL,
    given_by text NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (org_id, id)
);
CREATE UNIQUE INDEX grants_by_coverage ON grants (coverage);

-- The calls whose latest review by a person was a rejection. No grant covers them.
CREATE TABLE rejected_calls (
    fingerprint bytea PRIMARY KEY
) /* sqlite: WITHOUT ROWID */;
INSERT INTO rejected_calls
SELECT DISTINCT fingerprint FROM holds
WHERE review = 'rejected' AND fingerprint IS NOT NULL
    AND reviewer NOT IN ('vigil:timeout', 'vigil:collapse');
