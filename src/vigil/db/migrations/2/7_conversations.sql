-- The folder in which each of a coding agent's recent conversations began.
CREATE TABLE conversations (
    slot bytea PRIMARY KEY, -- a keyed hash of the org, the agent and the conversation's id
    org_id bigint NOT NULL,
    agent_id text NOT NULL,
    project_dir bytea NOT NULL, -- sealed
    seen_at bigint NOT NULL
);
CREATE INDEX conversations_by_agent ON conversations (agent_id, org_id, seen_at);
