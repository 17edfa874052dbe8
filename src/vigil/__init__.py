"""VIGIL: a gate for tool calls, a ledger and signed webhooks."""

from vigil.signing import sign, verify

__all__ = ["sign", "verify"]
