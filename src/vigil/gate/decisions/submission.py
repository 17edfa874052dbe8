"""What a request hands to the commit, and what the commit answers."""

from msgspec import Struct

from vigil.gate.decisions.assessed import Assessed
from vigil.gate.decisions.org_policies import OrgPolicies
from vigil.gate.policy import Status
from vigil.gate.records.arguments import Arguments
from vigil.gate.records.hold import Review
from vigil.gate.records.objections import Conversation
from vigil.orgs.idempotency import Ticket
from vigil.orgs.keys import Key


class Submission(Struct):
    key: Key
    agent_id: str
    tool: str
    tool_as_sent: str
    fingerprint: bytes
    arguments: Arguments
    conversation: Conversation | None
    ticket: Ticket | None
    can_ask: bool
    requester: str | None
    # This is None while the agent seems to be collapsed, or one of its policies is not loaded.
    assessed: Assessed | None = None
    retry_after: int = 0  # If set, a collapsed agent has been refused too often to be recorded.
    awaited: int | None = None  # This is the hold that the request has been waiting on.
    new_counter_rows: int = 0  # The commit sets this, and the caller pays for them.


class Decision(Struct, gc=False):
    action_id: int
    allowed: bool
    gate_status: Status
    review: Review | None
    reason: str
    bii: float
    policy_digest: str
    ledger_seq: int
    expires_at: str | None


class Outdated(Struct):
    """A policy, the owner or the score has changed, so the call must be assessed again."""

    policies: OrgPolicies
    bii: float
