CREATE TABLE webhooks (
    id bigint PRIMARY KEY,
    org_id bigint NOT NULL,
    active boolean NOT NULL,
    revision bigint NOT NULL, -- tells other nodes that their copy is out of date
    config bytea NOT NULL, -- sealed
    created_at bigint NOT NULL,
    reported_outage bigint -- the `failing_since` that `webhook.failing` last told of
);
CREATE INDEX webhooks_by_org ON webhooks (org_id, id);

-- Replays under way, and how far each has got.
CREATE TABLE replays (
    webhook_id bigint PRIMARY KEY,
    since bigint NOT NULL,
    next_event_id bigint NOT NULL,
    last_event_id bigint NOT NULL
);
