"""Orgs, their API keys and their idempotency keys. It may import `ledger` and `db`."""
