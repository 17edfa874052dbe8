ALTER TABLE queue ADD COLUMN urgent boolean NOT NULL DEFAULT false;
UPDATE queue SET urgent = true WHERE id IN (
    SELECT deliveries.id FROM webhooks JOIN deliveries ON webhook_id = webhooks.id
    WHERE status = 'pending' AND event IN ('gate.collapse', 'webhook.failing')
);
-- Queries name this index by its `+ 0`, so no planner walks `queue_by_due` for urgent rows.
CREATE INDEX queue_urgent ON queue ((webhook_id + 0), due_at, event_id) WHERE urgent;

-- This says why VIGIL itself stopped trying.
ALTER TABLE deliveries ADD COLUMN dropped_because text;

-- A failed test cannot be sent again, so it no longer counts.
UPDATE webhook_health SET dead = dead - (
    SELECT count(*) FROM deliveries
    WHERE deliveries.webhook_id = webhook_health.webhook_id AND status = 'dead' AND event = 'ping'
);

-- This names the event that last ended each hold.
CREATE TABLE ended_holds (
    org_id bigint NOT NULL,
    hold_key text NOT NULL,
    event_id bigint NOT NULL,
    PRIMARY KEY (org_id, hold_key)
) /* sqlite: WITHOUT ROWID */;
INSERT INTO ended_holds
SELECT holds.org_id, 'action/' || action_id, last_event_id
FROM holds JOIN heads ON heads.org_id = holds.org_id WHERE review NOT IN ('pending', 'escalated');
