"""A failover can lose the newest commits: that a release was used, or that a grant was ended."""

import logging

from msgspec import Struct
from msgspec.structs import asdict

from vigil.db.database import Database
from vigil.gate.records.approvals.store import end_approvals
from vigil.gate.records.grants import end_grants
from vigil.gate.reviews.expiry import void_releases
from vigil.ledger.store import Head

log = logging.getLogger("vigil.gate")

_BY = "vigil:failover"


class _Failover(Struct):
    org_id: int
    timeline: int | None
    voided: int


def void_releases_after_failovers(db: Database) -> None:
    db.store.node.after_failover = _void
    db.listen(_Failover, _report)


def _void(head: Head) -> None:
    if voided := void_releases(head):
        head.append("releases.voided", {"by": _BY, "action_ids": voided})
    end_grants(head, _BY)
    end_approvals(head, _BY)
    head.tx.notify(_Failover(head.org_id, head.tx.timeline, len(voided)))


def _report(failover: _Failover) -> None:
    log.warning(
        "the database failed over, so unused releases were voided and grants ended; "
        "if it lost commits, run `vigil admin restore`",
        extra={"fields": asdict(failover)},
    )
