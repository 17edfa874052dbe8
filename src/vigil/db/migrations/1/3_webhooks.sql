CREATE TABLE webhooks (
    id bigint PRIMARY KEY,
    org_id bigint NOT NULL,
    active boolean NOT NULL,
    revision bigint NOT NULL, -- tells other nodes that their copy is out of date
    config bytea NOT NULL, -- sealed
    created_at bigint NOT NULL
);
CREATE INDEX webhooks_by_org ON webhooks (org_id, id);
