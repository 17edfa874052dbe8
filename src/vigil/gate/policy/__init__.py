"""Reads a policy (`loading`), and gives its verdict on a call (`rules`, through `evaluator`).

This package may not import the database, the ledger, orgs, webhooks or the server.
CEL, RE2 and YAML are imported on first use, so a server without rules does not hold them.
"""

from vigil.gate.policy.call_text import CallText, arguments_text
from vigil.gate.policy.evaluator import Evaluator
from vigil.gate.policy.model import Call, Objection, Status, Verdict
from vigil.gate.policy.rules import NO_POLICY, Policy
from vigil.gate.policy.tool_names import canonical_tool

__all__ = [
    "NO_POLICY",
    "Call",
    "CallText",
    "Evaluator",
    "Objection",
    "Policy",
    "Status",
    "Verdict",
    "arguments_text",
    "canonical_tool",
]
