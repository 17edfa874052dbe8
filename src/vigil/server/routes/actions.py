import time
from typing import Annotated

from vigil.gate.decisions.new_action import NewAction
from vigil.gate.decisions.submission import Decision
from vigil.gate.records import actions
from vigil.gate.records.actions import ActionQuery, ActionView
from vigil.pages import Page
from vigil.server.routing import Context, route


@route("POST", "/actions", "agent", rechecks_key=True)
async def submit_action(ctx: Context, body: Annotated[bytes, NewAction]) -> Decision:
    """Judges a tool call. Run it only if `allowed` is true."""
    idempotency_key = ctx.request.headers.get("Idempotency-Key")
    started = time.monotonic()
    decision = await ctx.services.gate.submit(ctx.admission, body, idempotency_key)
    if not ctx.admission.is_waiting:  # Waiting for a reviewer would distort the histogram.
        ctx.services.meters.decisions[ctx.key.org_id].add(time.monotonic() - started)
    return decision


@route("GET", "/actions", "read", "agent", "member")
async def list_actions(ctx: Context, query: ActionQuery) -> Page[ActionView]:
    """Lists actions. An agent sees only its own, and a member only those that concern them."""
    return await ctx.services.db.read(actions.list_actions, ctx.key, query)


@route("GET", "/actions/{action_id}", "read", "agent", "member")
async def get_action(ctx: Context, action_id: int) -> ActionView:
    """Shows an action; its arguments need the scope `review`, or a member whom it concerns."""
    return await ctx.services.db.read(actions.get_action, ctx.key, action_id)
