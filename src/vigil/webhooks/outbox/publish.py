"""Takes the events that a team's own gate publishes."""

from decimal import Decimal
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import fields

from vigil.db.tx import Tx
from vigil.errors import Invalid, Refusal, TooLarge
from vigil.events.names import GateEvent
from vigil.events.shapes import GATE_FIELDS, REVIEW_FIELDS, PublishedData
from vigil.jsontext import encode
from vigil.ledger.store import Head, lock
from vigil.orgs.idempotency import Memory, Ticket
from vigil.orgs.keys import Key
from vigil.orgs.validity import Deadlines
from vigil.times import DAY
from vigil.webhooks.outbox.event_log import emit
from vigil.webhooks.subscriptions.webhook import ActiveWebhooks

MAX_BATCH = 1000
MAX_DATA_BYTES = 256 * 1024
MAX_DELIVERIES = 10_000

_LONGEST_RULE = 256
_TYPE_NAMES = {int: "an integer", str: "a string", float: "a number"}
# The optional fields, with the types that each may have.
_OPTIONAL = {
    field.name: get_args(field.type) for field in fields(PublishedData) if not field.required
}


class NewEvent(Struct, forbid_unknown_fields=True):
    event: GateEvent
    data: dict[str, Any]


class Published(Struct, gc=False):
    event_id: int
    ledger_seq: int


class Publication(Struct):
    key: Key
    events: list[NewEvent]
    is_batch: bool
    ticket: Ticket | None
    deliveries: int = 0  # This is set when it is recorded.


def prepare(
    key: Key, body: NewEvent | list[NewEvent], body_size: int, ticket: Ticket | None
) -> Publication:
    """Checks a request, and gives each event the contract's fields."""
    events = body if isinstance(body, list) else [body]
    if len(events) > MAX_BATCH:
        raise TooLarge(f"a batch holds at most {MAX_BATCH:,} events; split it")
    for place, event in enumerate(events):
        try:
            if body_size > MAX_DATA_BYTES and len(encode(event.data)) > MAX_DATA_BYTES:
                raise TooLarge(f"data: it is over {MAX_DATA_BYTES // 1024} KiB; send less")
            event.data = _complete(event, key)
        except Refusal as refusal:
            raise type(refusal)(f"[{place}].{refusal}" if events is body else refusal) from None
    return Publication(key, events, events is body, ticket)


def publish(tx: Tx, org_id: int, publications: list[Publication]) -> list[bytes | Exception]:
    """Each answer is the JSON of a `Published`, or of a list of them."""
    head = lock(tx, org_id)
    deadlines, subscriptions = head.cached(Deadlines), head.cached(ActiveWebhooks)
    memory = Memory(head, [publication.ticket for publication in publications])
    answers: list[bytes | Exception] = []
    for publication in publications:
        try:
            if stopped := deadlines.refusal(tx, publication.key.id):
                raise stopped
            answer = memory.recall(publication.ticket)
            if answer is None:
                answer = _record(head, subscriptions, publication)
                if publication.ticket:
                    memory.remember(publication.ticket, answer, DAY)
        except Refusal as refusal:
            answers.append(refusal)
        else:
            answers.append(answer)
        if tx.full:
            break
    return answers


def _complete(event: NewEvent, key: Key) -> dict[str, Any]:
    data = event.data
    agent_id = data.get("agent_id")
    if not isinstance(agent_id, str) or not 0 < len(agent_id) <= 256:
        raise Invalid("data.agent_id: name the agent, with a string of 1 to 256 characters")
    for name, types in _OPTIONAL.items():
        given = type(data.get(name))
        if given not in types and not (float in types and given in (int, Decimal)):
            wanted = " or ".join(_TYPE_NAMES[each] for each in types if each in _TYPE_NAMES)
            raise Invalid(f"data.{name}: give {wanted}, or null")
    family, _, state = event.event.partition(".")
    if family == "gate":
        return {**GATE_FIELDS, **data, "gate_status": state, "source": key.name}
    return {**REVIEW_FIELDS, **data, "gate_status": "hold", "outcome": state, "source": key.name}


def _rules(event: NewEvent) -> list[str]:
    rule = event.data.get("rule")
    return [rule] if isinstance(rule, str) and len(rule) <= _LONGEST_RULE else []


def _record(head: Head, subscriptions: ActiveWebhooks, publication: Publication) -> bytes:
    audiences = []
    deliveries = 0
    for event in publication.events:
        audiences.append(subscriptions.matching(event.event, event.data["agent_id"], _rules(event)))
        deliveries += len(audiences[-1])
        if deliveries > MAX_DELIVERIES:
            raise TooLarge(
                f"this batch would make over {MAX_DELIVERIES:,} deliveries; send fewer events"
            )
    publication.deliveries = deliveries
    by = {"by": publication.key.name}
    published = []
    for event, audience in zip(publication.events, audiences, strict=True):
        emit(
            head,
            event.event,
            event.data,
            "event.published",
            by,
            rules=_rules(event),
            webhooks=audience,
            hash_data=True,
        )
        published.append(Published(head.last_event_id, head.size))
    return encode(published if publication.is_batch else published[0])
