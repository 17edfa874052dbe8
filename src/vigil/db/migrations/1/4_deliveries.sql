CREATE TABLE events (
    org_id bigint NOT NULL,
    id bigint NOT NULL,
    name text NOT NULL,
    created_at bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (org_id, id)
);
CREATE INDEX events_by_name ON events (name, org_id, id);

CREATE TABLE deliveries (
    id uuid PRIMARY KEY,
    webhook_id bigint NOT NULL,
    event_id bigint NOT NULL,
    created_at bigint NOT NULL,
    event text NOT NULL,
    status text NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    delivered_at bigint,
    UNIQUE (event_id, webhook_id)
);
-- One index serves every filter: a list merges a few of its ranges.
CREATE INDEX deliveries_by_webhook ON deliveries (webhook_id, status, event, event_id);

CREATE TABLE attempts (
    delivery_id uuid NOT NULL,
    number bigint NOT NULL,
    started_at bigint NOT NULL,
    duration_ms bigint NOT NULL,
    status_code bigint,
    error bytea,
    reply bytea, -- sealed
    PRIMARY KEY (delivery_id, number)
) /* sqlite: WITHOUT ROWID */;

-- The pending deliveries, apart from history.
CREATE TABLE queue (
    id uuid PRIMARY KEY,
    webhook_id bigint NOT NULL,
    event_id bigint NOT NULL,
    size bigint NOT NULL,
    attempts bigint NOT NULL,
    failures bigint NOT NULL, -- its place in the retry schedule
    due_at bigint NOT NULL, -- 0 is "at once", whatever the clock does; when leased, the lease's end
    lease bigint
) /* sqlite: WITHOUT ROWID */
/* postgres: WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000,
    autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
) */;
CREATE INDEX queue_by_due ON queue (webhook_id, due_at, event_id);

-- Running totals, so that no page has to count.
CREATE TABLE webhook_health (
    webhook_id bigint PRIMARY KEY,
    pending bigint NOT NULL DEFAULT 0,
    dead bigint NOT NULL DEFAULT 0,
    failing_since bigint
) /* postgres: WITH (fillfactor = 50) */;

CREATE TABLE webhook_stats (
    webhook_id bigint NOT NULL,
    period_start bigint NOT NULL,
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    duration_ms bigint NOT NULL, -- of all those attempts together
    PRIMARY KEY (webhook_id, period_start)
) /* sqlite: WITHOUT ROWID */ /* postgres: WITH (fillfactor = 70) */;
