from vigil.ledger import reading
from vigil.ledger.reading import (
    ConsistencyProof,
    ConsistencyQuery,
    Entry,
    EntryQuery,
    InclusionProof,
    InclusionQuery,
    LedgerKey,
)
from vigil.pages import Page
from vigil.server.routing import Context, Text, route


@route("GET", "/ledger", "read")
async def list_entries(ctx: Context, query: EntryQuery) -> Page[Entry]:
    """Lists entries, newest first; with `after`, forward from that one."""
    return await ctx.services.db.read(reading.list_entries, ctx.key.org_id, query)


@route("GET", "/ledger/checkpoint", "read")
async def get_checkpoint(ctx: Context) -> Text:
    """Signs the ledger's size and root, in the C2SP tlog-checkpoint format."""
    return Text(await ctx.services.db.read(reading.signed_checkpoint, ctx.key.org_id))


@route("GET", "/ledger/key", "read")
async def get_ledger_key(ctx: Context) -> LedgerKey:
    """Shows the public key that checkpoints are signed with."""
    return await ctx.services.db.read(reading.ledger_key, ctx.key.org_id)


@route("GET", "/ledger/consistency", "read")
async def prove_consistency(ctx: Context, query: ConsistencyQuery) -> ConsistencyProof:
    """Proves that the tree of `size` entries, by default all, extends that of `old_size`."""
    return await ctx.services.db.read(
        reading.consistency_proof, ctx.key.org_id, query.old_size, query.size
    )


@route("GET", "/ledger/{seq}", "read")
async def get_entry(ctx: Context, seq: int) -> Entry:
    """Shows an entry; `entry` is the exact text that the tree hashes."""
    return await ctx.services.db.read(reading.get_entry, ctx.key.org_id, seq)


@route("GET", "/ledger/{seq}/proof", "read")
async def prove_inclusion(ctx: Context, seq: int, query: InclusionQuery) -> InclusionProof:
    """Proves that an entry is in the tree of `size` entries, by default all."""
    return await ctx.services.db.read(reading.inclusion_proof, ctx.key.org_id, seq, query.size)
