"""VIGIL: a gate for tool calls, a ledger and signed webhooks."""
