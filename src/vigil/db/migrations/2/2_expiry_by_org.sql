-- Each org's expired rows are found by themselves, so that one org's backlog hides no other's.
DROP INDEX live_holds_by_expiry;
CREATE INDEX live_holds_by_expiry ON holds (org_id, expires_at) WHERE fingerprint IS NOT NULL;
DROP INDEX remembered_answers_by_expiry;
CREATE INDEX remembered_answers_by_expiry ON remembered_answers (org_id, expires_at);
