"""Makes one verdict of those of all the policies that cover a call.

The strictest wins. A baseline can only make that stricter, so a call that no other policy covers
is held at least, whatever the baselines say.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from vigil.gate.policy.model import STRICTNESS, Objection, Status, Verdict, shown_tool, strictest
from vigil.gate.policy.settling.assessment import Assessment, merged
from vigil.times import HOUR

NO_DIGEST = f"sha256:{sha256().hexdigest()}"  # No real policy can have this digest.


class Opinion(NamedTuple):
    policy: str
    assessment: Assessment
    verdict: Verdict | None  # This is what `settle` gave.


class Ruling(NamedTuple):
    verdict: Verdict
    policy: str | None  # This is the policy that decided, if any did.
    digest: str
    hold_timeout: int


def combine(tool: str, opinions: Sequence[Opinion]) -> Ruling:
    rulings = []
    for name, assessment, verdict in opinions:
        if verdict is None or (assessment.is_baseline and verdict.status == "pass"):
            continue
        if verdict.objections:
            verdict = replace(verdict, objections=assessment.attributed(verdict, name))
        rulings.append(Ruling(verdict, name, assessment.digest, assessment.hold_timeout))
    if _floor(opinion.assessment.is_baseline for opinion in opinions) == "hold":
        rulings.append(_uncovered(tool, opinions))
    if len(rulings) == 1:
        return rulings[0]
    rulings.sort(key=_precedence)
    timeouts = [ruling.hold_timeout for ruling in rulings if ruling.verdict.objections]
    return rulings[0]._replace(
        verdict=merged([ruling.verdict for ruling in rulings]),
        hold_timeout=min(timeouts, default=rulings[0].hold_timeout),
    )


def combined_status(said: Sequence[tuple[Status, bool]]) -> Status:
    """The status that `combine` gives, from each policy's status and whether it is a baseline."""
    return strictest(_floor(is_baseline for _, is_baseline in said), *(one for one, _ in said))


def _floor(are_baselines: Iterable[bool]) -> Status:
    return "hold" if all(are_baselines) else "pass"


def _precedence(ruling: Ruling) -> tuple[int, bool, bool, str]:
    """Among equals, a rule says more than a default does, and then the name settles it."""
    verdict, policy = ruling.verdict, ruling.policy
    return -STRICTNESS[verdict.status], verdict.rule is None, policy is None, policy or ""


def _uncovered(tool: str, baselines: Sequence[Opinion]) -> Ruling:
    cause = "only policies that abstain cover" if baselines else "no policy covers"
    reason = f"{shown_tool(tool)}: {cause} this agent, so the call is held."
    timeout = min((opinion.assessment.hold_timeout for opinion in baselines), default=HOUR)
    reviews = dict.fromkeys(one.assessment.review for one in baselines)
    objection = Objection("hold", None, reviews=tuple(one for one in reviews if one))
    return Ruling(Verdict("hold", None, reason, (objection,)), None, NO_DIGEST, timeout)
