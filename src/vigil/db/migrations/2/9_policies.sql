-- Each row is one version of a named policy. The policy of format 1 is named `default`.
ALTER TABLE policies ADD COLUMN name text NOT NULL DEFAULT 'default';
-- These three are taken from the document, so that a node need not parse it under the lock.
ALTER TABLE policies ADD COLUMN mode text NOT NULL DEFAULT 'enforce';
ALTER TABLE policies ADD COLUMN agents text NOT NULL DEFAULT '["*"]'; -- JSON
ALTER TABLE policies ADD COLUMN counters text NOT NULL DEFAULT '{}'; -- JSON
-- When the version was replaced or removed. It is NULL while the version is in force.
ALTER TABLE policies ADD COLUMN ended_at bigint;

UPDATE policies SET ended_at = (
    SELECT later.created_at FROM policies AS later
    WHERE later.org_id = policies.org_id AND later.ledger_seq > policies.ledger_seq
    ORDER BY later.ledger_seq LIMIT 1
);
CREATE INDEX policies_in_force ON policies (org_id) WHERE ended_at IS NULL;
CREATE INDEX policies_by_name ON policies (name, org_id, ledger_seq);

-- Who has the key. The person of an agent's key is that agent's owner.
ALTER TABLE api_keys ADD COLUMN person text;
-- What a key with the scope `policy` is bound to, as JSON lists. They are NULL for other keys.
ALTER TABLE api_keys ADD COLUMN policies text;
ALTER TABLE api_keys ADD COLUMN agents text;
