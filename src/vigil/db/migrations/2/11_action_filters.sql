-- `GET /actions` walks one of these. A call pays only for those in which it has a value.
CREATE INDEX actions_by_tool ON actions (tool, org_id, id);
CREATE INDEX actions_by_status ON actions (gate_status, org_id, id);
CREATE INDEX actions_by_rule ON actions (rule, org_id, id) WHERE rule IS NOT NULL;
CREATE INDEX actions_by_conversation ON actions (conversation, org_id, id)
WHERE conversation IS NOT NULL;
