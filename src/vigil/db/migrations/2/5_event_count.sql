-- How many of the numbers from 1 to an org's last event id are not the id of one of its events.
CREATE TABLE unused_event_ids (
    org_id bigint PRIMARY KEY,
    unused bigint NOT NULL
);
INSERT INTO unused_event_ids (org_id, unused)
SELECT org_id, last_event_id - (SELECT count(*) FROM events WHERE events.org_id = heads.org_id)
FROM heads;
