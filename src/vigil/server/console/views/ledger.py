import msgspec

from vigil.ledger import checkpoint
from vigil.ledger.reading import EntryQuery
from vigil.pages import Page
from vigil.server.console.visit import ID, Html, Reply, Visit, page
from vigil.server.routes.ledger import get_checkpoint, get_entry, get_ledger_key, list_entries


class Summary(msgspec.Struct):
    """The fields that say what an entry is about. Each kind has some of them."""

    seq: int
    at: str
    kind: str
    by: str | None = None
    event: str | None = None
    agent_id: str | None = None
    action_id: int | None = None
    tool: str | None = None
    gate_status: str | None = None
    webhook_id: int | None = None
    policy_digest: str | None = None
    name: str | None = None


_summary = msgspec.json.Decoder(Summary).decode


@page("/console/ledger")
async def ledger_page(visit: Visit) -> Reply:
    found = await list_entries(visit, visit.query(EntryQuery))
    note = (await get_checkpoint(visit)).text
    return Html(
        "ledger.html",
        entries=Page([_summary(item.entry) for item in found.items], found.next_cursor),
        note=note,
        size=checkpoint.parse(note).size,
        ledger_key=await get_ledger_key(visit),
    )


@page(f"/console/ledger/{ID}")
async def entry_page(visit: Visit) -> Reply:
    text = (await get_entry(visit, visit.id)).entry
    return Html("entry.html", entry=_summary(text), json=text.encode())
