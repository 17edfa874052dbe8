"""A call with its arguments kept as JSON text, since parsed JSON takes up to fifty times more."""

import signal
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from vigil import jsontext
from vigil.gate.policy.cel.runtime import AMPLE, BRIEF
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import MAX_BYTES, Call
from vigil.gate.policy.rules import Attempt, Policy

_MOST_POLICIES = 64
_MOST_POLICY_BYTES = 4 * MAX_BYTES
_policies: dict[bytes, Policy] = {}  # Only a worker process fills this.


class CallText(Struct, gc=False):
    agent_id: str
    tool: str
    arguments: bytes  # `arguments_text` makes this.
    now: int | None = None
    owner: str | None = None

    def parsed(self) -> Call:
        args, context = map(jsontext.decode, self.arguments.split(b"\n"))
        return Call(self.agent_id, self.tool, args, context, self.now, self.owner)


def arguments_text(args: dict[str, Any], context: dict[str, Any]) -> bytes:
    """The same for the same values in any key order. Compact JSON has no line break of its own."""
    return b"%b\n%b" % (jsontext.canonical(args), jsontext.canonical(context))


def assess_briefly(policies: Sequence[Policy], call: CallText, bii: float) -> list[Attempt]:
    parsed = call.parsed()
    return [policy.assess(parsed, bii, BRIEF) for policy in policies]


def assess_in_worker(
    documents: Sequence[bytes], call: CallText, bii: float, ample: bool
) -> list[Attempt]:
    parsed, attempts = call.parsed(), []
    for policy in map(_compiled, documents):
        # The signal ends the process, even inside native code and after its parent has gone.
        signal.setitimer(signal.ITIMER_PROF, AMPLE.seconds + 1)
        attempts.append(policy.assess(parsed, bii, AMPLE if ample else BRIEF))
        signal.setitimer(signal.ITIMER_PROF, 0)
    return attempts


def _compiled(document: bytes) -> Policy:
    """Keeps the most recently used policies: many small ones, or a few large ones."""
    policy = _policies.pop(document) if document in _policies else _compile(document)
    _policies[document] = policy
    while len(_policies) > _MOST_POLICIES or sum(map(len, _policies)) > _MOST_POLICY_BYTES:
        del _policies[next(iter(_policies))]
    return policy


def _compile(document: bytes) -> Policy:
    steps = Loader(document).steps()
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        policy: Policy = finished.value
        return policy
