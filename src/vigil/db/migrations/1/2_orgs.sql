CREATE TABLE orgs (
    id bigint PRIMARY KEY,
    slug text NOT NULL UNIQUE,
    created_at bigint NOT NULL
);

CREATE TABLE api_keys (
    id bigint PRIMARY KEY,
    org_id bigint NOT NULL,
    name text NOT NULL,
    scopes text NOT NULL, -- separated by spaces
    agent_id text,
    hash bytea NOT NULL UNIQUE,
    created_at bigint NOT NULL,
    revoked_at bigint,
    UNIQUE (org_id, name)
);
CREATE INDEX api_keys_by_org ON api_keys (org_id, id);

CREATE TABLE remembered_answers (
    slot bytea PRIMARY KEY,
    request_hash bytea NOT NULL,
    answer bytea NOT NULL,
    org_id bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX remembered_answers_by_expiry ON remembered_answers (expires_at);
