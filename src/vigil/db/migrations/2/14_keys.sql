ALTER TABLE api_keys ADD COLUMN expires_at bigint;
ALTER TABLE api_keys ADD COLUMN last_used_at bigint; -- It may be up to a minute behind.
ALTER TABLE people ADD COLUMN last_used_at bigint; -- This is the last use of a session of theirs.
CREATE INDEX api_keys_by_person ON api_keys (person, org_id, id) WHERE person IS NOT NULL;

-- An agent keeps its owner when its keys are revoked or expire.
CREATE TABLE owners (
    org_id bigint NOT NULL,
    agent_id text NOT NULL,
    person text NOT NULL,
    PRIMARY KEY (agent_id, org_id)
);
CREATE INDEX owners_by_person ON owners (org_id, person, agent_id);
