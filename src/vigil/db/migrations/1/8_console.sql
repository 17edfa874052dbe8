CREATE TABLE console_sessions (
    hash bytea PRIMARY KEY, -- of the cookie
    org_id bigint NOT NULL,
    key_id bigint NOT NULL,
    link bytea UNIQUE, -- the sign-in link that it used up
    signed_out boolean NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX console_sessions_by_expiry ON console_sessions (org_id, expires_at);
