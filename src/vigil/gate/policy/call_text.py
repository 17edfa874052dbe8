"""A call with its arguments kept as JSON text, since parsed JSON takes up to fifty times more."""

import signal
from functools import lru_cache
from typing import Any

from msgspec import Struct

from vigil import jsontext
from vigil.gate.policy.cel.runtime import AMPLE, BRIEF
from vigil.gate.policy.loading import Loader
from vigil.gate.policy.model import Call, Verdict
from vigil.gate.policy.rules import Policy


class CallText(Struct, gc=False):
    agent_id: str
    tool: str
    arguments: bytes  # `arguments_text` makes this.

    def parsed(self) -> Call:
        args, _, context = self.arguments.partition(b"\n")
        return Call(self.agent_id, self.tool, jsontext.decode(args), jsontext.decode(context))


def arguments_text(args: dict[str, Any], context: dict[str, Any]) -> bytes:
    """The same for the same values in any key order. Compact JSON has no line break of its own."""
    return b"%b\n%b" % (jsontext.canonical(args), jsontext.canonical(context))


def judge_briefly(policy: Policy, call: CallText, bii: float) -> tuple[Verdict, bool]:
    return policy.decide(call.parsed(), bii, BRIEF)


def judge_in_worker(
    document: bytes, call: CallText, bii: float, ample: bool
) -> tuple[Verdict, bool]:
    policy, parsed = _compiled(document), call.parsed()
    # The signal ends the process, even inside native code and after its parent has gone.
    signal.setitimer(signal.ITIMER_PROF, AMPLE.seconds + 1)
    judged = policy.decide(parsed, bii, AMPLE if ample else BRIEF)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return judged


@lru_cache(maxsize=4)
def _compiled(document: bytes) -> Policy:
    steps = Loader(document).steps()
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        policy: Policy = finished.value
        return policy
