"""Checks a policy's fields, and puts them in the one form that its digest is taken from."""

from vigil.gate.policy.document.policy import check_document
from vigil.gate.policy.document.shapes import JSON, UNNAMED_AGENT, Counter, Document, Example, Rule

__all__ = ["JSON", "UNNAMED_AGENT", "Counter", "Document", "Example", "Rule", "check_document"]
