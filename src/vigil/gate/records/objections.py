"""Why a call was asked or held, part by part. This quotes the call, so it is stored sealed."""

from typing import Any

import msgspec
from msgspec import Struct

from vigil.db.sealing import Sealer
from vigil.gate.policy.model import Objection

ConversationId = str | int | None  # A call without `context.conversation_id` has None.

_PURPOSE = b"objections"
_LONGEST_CONVERSATION_ID = 256


class Conversation(Struct, frozen=True, array_like=True):
    id: ConversationId


class Objections(Struct, frozen=True, array_like=True):
    items: tuple[Objection, ...]
    conversation: Conversation | None  # This is None if the call's id cannot be shown.

    def grantable(self) -> dict[int, Objection]:
        """The objections that a grant could satisfy, by their place in `items`."""
        if self.conversation is None:
            return {}
        return {at: one for at, one in enumerate(self.items) if one.grant and not one.failed}

    def offered(self) -> dict[int, Objection]:
        """One objection for each grant that a release could give."""
        distinct = {(one.rule, one.grant): at for at, one in self.grantable().items()}
        return {at: self.items[at] for at in distinct.values()}

    def coverages(
        self, sealer: Sealer, org_id: int, agent_id: str, digest: str
    ) -> dict[Objection, bytes]:
        """For each objection that a grant could satisfy, the keyed hash of all that it covers."""
        return {
            one: sealer.fingerprint(
                b"grant "
                + msgspec.json.encode(
                    [org_id, agent_id, self.conversation, digest, one.rule, one.grant]
                )
            )
            for one in self.grantable().values()
        }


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
