-- PostgreSQL's timeline at the org's last write. A failover starts a new one.
ALTER TABLE heads ADD COLUMN timeline bigint;
