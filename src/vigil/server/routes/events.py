from typing import Annotated

from msgspec import Raw

from vigil.jsontext import canonical
from vigil.orgs.idempotency import make_ticket
from vigil.pages import Page
from vigil.server.routing import Context, route
from vigil.webhooks.outbox import event_log
from vigil.webhooks.outbox.event_log import EventQuery, EventView
from vigil.webhooks.outbox.publish import NewEvent, Published, prepare, publish


@route("POST", "/events", "publish", status=202, rechecks_key=True)
async def publish_events(
    ctx: Context, body: NewEvent | list[NewEvent]
) -> Annotated[Raw, Published | list[Published]]:
    """Publishes an event from your own gate, or a list of them: all or none."""
    services, ticket = ctx.services, None
    if (idempotency_key := ctx.request.headers.get("Idempotency-Key")) is not None:
        ticket = make_ticket(services.db.store.sealer, ctx.key, idempotency_key, canonical(body))
    size = ctx.request.content.total_bytes
    publication = prepare(ctx.key, body, size, ticket)
    pacer, org_id, count = services.dispatcher.pacer, ctx.key.org_id, len(publication.events)
    if count > 1:
        ctx.admission.count_as_small_calls(count)
    await pacer.admit(org_id, count)
    answer: bytes = await services.db.write_grouped(publish, org_id, publication, size=size)
    pacer.note_published(org_id, count, publication.deliveries)
    return Raw(answer)


@route("GET", "/events", "read")
async def list_events(ctx: Context, query: EventQuery) -> Page[EventView]:
    """Lists all events, VIGIL's own and published ones."""
    return await ctx.services.db.read(event_log.list_events, ctx.key.org_id, query)
