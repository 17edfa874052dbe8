"""Why a call was asked or held, part by part. This quotes the call, so it is stored sealed."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from vigil.db.sealing import Sealer
from vigil.db.tx import Tx
from vigil.gate.policy.model import Objection
from vigil.gate.records.hold import Readings
from vigil.gate.records.policies.versions import PolicyInForce

ConversationId = str | int | None  # A call without `context.conversation_id` has None.

_PURPOSE = b"objections"
_READINGS = b"readings"
_LONGEST_CONVERSATION_ID = 256


class Conversation(Struct, frozen=True, array_like=True):
    id: ConversationId


class GrantText(Struct):
    policy: str
    policy_digest: str
    rule: str | None  # This is None for the policy's default.
    text: str


class GrantOffer(Struct):
    """What releasing the hold with `grant` would also allow. Each of `covers` becomes a grant."""

    agent_id: str
    conversation_id: ConversationId  # With null, only calls that have none are covered.
    covers: list[GrantText]


class Objections(Struct, frozen=True, array_like=True):
    items: tuple[Objection, ...]
    conversation: Conversation | None  # This is None if the call's id cannot be shown.

    def offered(self, in_force: Mapping[str, PolicyInForce]) -> dict[int, GrantText]:
        """The grants that a release could give, each by the place of its objection in `items`."""
        distinct = {astuple(text): (at, text) for at, text in self._grantable().items()}
        return {
            at: text
            for at, text in distinct.values()
            if text.policy in in_force and in_force[text.policy].digest == text.policy_digest
        }

    def offer(self, agent_id: str, in_force: Mapping[str, PolicyInForce]) -> GrantOffer | None:
        covers = list(self.offered(in_force).values())
        if covers and self.conversation and not any(map(_needs_several, self.items)):
            return GrantOffer(agent_id, self.conversation.id, covers)
        return None

    def coverages(self, sealer: Sealer, org_id: int, agent_id: str) -> dict[Objection, bytes]:
        """For each objection that a grant could satisfy, the keyed hash of all that it covers."""
        return {
            self.items[at]: sealer.fingerprint(
                b"grant " + msgspec.json.encode([org_id, agent_id, self.conversation, text])
            )
            for at, text in self._grantable().items()
        }

    def _grantable(self) -> dict[int, GrantText]:
        return {
            at: GrantText(one.policy, one.policy_digest, one.rule, one.grant)
            for at, one in enumerate(self.items if self.conversation else ())
            if one.grant and one.policy and one.policy_digest
            if not (one.failed or one.counters or _needs_several(one))
        }


def _needs_several(objection: Objection) -> bool:
    return any(review.approvals > 1 for review in objection.reviews)


def conversation_of(context: dict[str, Any]) -> Conversation | None:
    """None if the id is not a short text or a whole number, which a reviewer could read."""
    given = context.get("conversation_id")
    if (
        given is None
        or (type(given) is str and len(given) <= _LONGEST_CONVERSATION_ID)
        or (type(given) is int and abs(given) < 2**63)
    ):
        return Conversation(given)
    return None


def seal_objections(sealer: Sealer, objections: Objections) -> bytes:
    return sealer.seal(msgspec.json.encode(objections), _PURPOSE)


def unseal_objections(sealer: Sealer, sealed: bytes) -> Objections:
    return msgspec.json.decode(sealer.unseal(sealed, _PURPOSE), type=Objections)


def stored_objections(tx: Tx, org_id: int, action_id: int) -> Objections | None:
    sealed = tx.value(
        "SELECT objections FROM actions WHERE org_id = ? AND id = ?", org_id, action_id
    )
    return unseal_objections(tx.sealer, sealed) if sealed else None


def seal_readings(sealer: Sealer, objections: Iterable[Objection]) -> bytes | None:
    """A hold keeps these itself, since its release must outlive the erasure of its objections."""
    read = {(one.policy, read.name): read.value for one in objections for read in one.counters}
    return sealer.seal(msgspec.json.encode(list(read.items())), _READINGS) if read else None


def unseal_readings(sealer: Sealer, sealed: bytes | None) -> Readings:
    text = sealer.unseal(sealed, _READINGS) if sealed else b"[]"
    return dict(msgspec.json.decode(text, type=list[tuple[tuple[str | None, str], Decimal]]))
