-- The provider's accounts that have signed in. They belong to the server, not to an org.
CREATE TABLE identities (
    folded_handle text PRIMARY KEY,
    handle text NOT NULL,
    issuer text NOT NULL,
    subject text NOT NULL,
    group_names text NOT NULL, -- JSON
    refresh_token bytea, -- sealed
    dropped boolean NOT NULL,
    confirmed_until bigint NOT NULL,
    check_at bigint, -- when to ask the provider again; NULL without a refresh token
    revision bigint NOT NULL,
    UNIQUE (issuer, subject)
);
CREATE INDEX identities_by_check ON identities (check_at);

-- Someone who has signed in to an org, or whom one of its keys names.
CREATE TABLE people (
    id bigint PRIMARY KEY, -- No key has the same.
    org_id bigint NOT NULL,
    handle text NOT NULL,
    folded_handle text NOT NULL,
    created_at bigint NOT NULL,
    disabled_at bigint,
    signed_in_at bigint,
    -- These four are copied from their identity, under the org's lock.
    group_names text NOT NULL,
    dropped boolean NOT NULL,
    confirmed_until bigint NOT NULL,
    revision bigint NOT NULL,
    -- What their groups are mapped to, and all that this implies; separated by spaces.
    scopes text NOT NULL,
    effective_scopes text NOT NULL,
    UNIQUE (org_id, folded_handle)
);
CREATE INDEX people_by_org ON people (org_id, id);

CREATE TABLE group_scopes (
    id bigint PRIMARY KEY,
    org_id bigint NOT NULL,
    name text NOT NULL,
    scopes text NOT NULL, -- separated by spaces
    UNIQUE (org_id, name)
);

-- The people without whom a key, or a person's own session, does not work.
CREATE TABLE dependencies (
    caller_id bigint NOT NULL,
    person_id bigint NOT NULL,
    -- 'named': they must not be shut out. 'any': the provider must also vouch for them.
    -- Otherwise it is a scope, which they must have too.
    need text NOT NULL,
    PRIMARY KEY (caller_id, person_id, need)
);
CREATE INDEX dependencies_by_person ON dependencies (person_id);

-- The sign-ins that were finished, for as long as they could be sent again.
CREATE TABLE finished_sign_ins (
    nonce text PRIMARY KEY,
    expires_at bigint NOT NULL
);

ALTER TABLE api_keys ADD COLUMN group_names text; -- JSON
ALTER TABLE api_keys ADD COLUMN made_by text; -- It is NULL for a key of format 1.
