"""The lanes' commit: it records their results, and claims what they have room for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vigil.db.tx import Tx
from vigil.ledger.store import lock
from vigil.webhooks.endpoint import Subscriptions
from vigil.webhooks.queue import Room, claim_due
from vigil.webhooks.results import Result, record_results

_MOST_CLAIMED = 2000  # after this many, the remaining lanes wait for the next commit


@dataclass
class Settlement:
    schedule: Sequence[int]
    results: list[Result] = field(default_factory=list)
    wants: list[tuple[int, Room]] = field(default_factory=list)  # by webhook id


def settle(tx: Tx, org_id: int, settlements: list[Settlement]) -> list[list[int]]:
    """Answers each with the webhooks that it wants and that are no longer active."""
    head = lock(tx, org_id)
    answers = []
    for settlement in settlements:
        record_results(tx, settlement.results, settlement.schedule)
        active = head.cached(Subscriptions).by_id if settlement.wants else {}
        budget = tx.load + _MOST_CLAIMED
        for webhook_id, room in settlement.wants:
            if webhook_id in active and tx.load < budget:
                claim_due(tx, active[webhook_id], room)
        answers.append([wanted for wanted, _ in settlement.wants if wanted not in active])
    return answers
