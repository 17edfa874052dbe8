"""Reads a policy (`loading`), and assesses a call (`rules`, through `evaluator`). `settling` makes
the verdict of that assessment, once the counters are known.

This package may not import the database, the ledger, orgs, webhooks or the server.
CEL, RE2 and YAML are imported on first use, so a server without rules does not hold them.
"""

from vigil.gate.policy.call_text import CallText, arguments_text
from vigil.gate.policy.evaluator import Evaluator
from vigil.gate.policy.model import Call, Mode, Objection, Reading, Status, Verdict, covers
from vigil.gate.policy.rules import NO_POLICY, Policy
from vigil.gate.policy.settling.assessment import Assessment, CounterUse
from vigil.gate.policy.settling.combination import Opinion, Ruling, combine, combined_status
from vigil.gate.policy.settling.memory import MemoryCounters
from vigil.gate.policy.settling.window import Window, lifetime
from vigil.gate.policy.tool_names import canonical_tool

__all__ = [
    "NO_POLICY",
    "Assessment",
    "Call",
    "CallText",
    "CounterUse",
    "Evaluator",
    "MemoryCounters",
    "Mode",
    "Objection",
    "Opinion",
    "Policy",
    "Reading",
    "Ruling",
    "Status",
    "Verdict",
    "Window",
    "arguments_text",
    "canonical_tool",
    "combine",
    "combined_status",
    "covers",
    "lifetime",
]
