import asyncio
from typing import Any, NamedTuple, get_args

import msgspec
from aiohttp import web
from msgspec.structs import replace as changed

from vigil.errors import NotFound
from vigil.gate.policy import Status
from vigil.gate.policy.document import Counter
from vigil.gate.records import actions
from vigil.gate.records.actions import ActionQuery, ActionView
from vigil.gate.reviews.grants import GrantQuery
from vigil.gate.reviews.reviewing import NewReview, Withdrawal
from vigil.jsontext import shape
from vigil.pages import Page
from vigil.server.console.rendering import indented
from vigil.server.console.values import lay_out
from vigil.server.console.visit import HOME, ID, Html, Redirect, Reply, Visit, change, page
from vigil.server.routes.actions import get_action, list_actions
from vigil.server.routes.agents import get_agent
from vigil.server.routes.grants import list_grants
from vigil.server.routes.policy import PolicyQuery, get_policy
from vigil.server.routes.reviews import review_action, withdraw_release
from vigil.visible import visible

_PRECEDING = 8
_PIECE = 64 * 1024


class _Rule(msgspec.Struct):
    id: str
    when: str
    reason: str = ""


class _Document(msgspec.Struct):
    rules: list[_Rule]
    counters: dict[str, Counter] = {}


class _Policy(NamedTuple):
    name: str
    rules: dict[str | None, _Rule]
    counters: dict[str, Counter]


@page(HOME)
async def queue(visit: Visit) -> Reply:
    query = changed(visit.query(ActionQuery), review="open")
    holds = await _listed(visit, query)
    any_action = holds.items or (await _listed(visit, ActionQuery(limit=1))).items
    return Html("queue.html", holds=holds, any_action=bool(any_action))


@page("/console/actions")
async def actions_page(visit: Visit) -> Reply:
    found = await _listed(visit, visit.query(ActionQuery))
    return Html("actions.html", actions=found, statuses=get_args(Status))


@page(f"/console/actions/{ID}")
async def action_page(visit: Visit) -> Reply:
    action = await get_action(visit, visit.id)
    earlier = ActionQuery(agent_id=action.agent_id, cursor=str(action.action_id), limit=_PRECEDING)
    digests = {action.policy_digest, *(one.policy_digest for one in action.objections or ())}
    reads_org = "read" in visit.key.effective_scopes  # A member sees neither policies nor scores.
    policies = {digest: await _policy(visit, digest) for digest in digests if digest and reads_org}
    given = GrantQuery(action_id=action.action_id, limit=1000)
    return Html(
        "action.html",
        **await _state(visit, action),
        args=await asyncio.to_thread(lay_out, action.args),
        context=await asyncio.to_thread(lay_out, action.context),
        policies=policies,
        rule=policies[action.policy_digest].rules.get(action.rule) if reads_org else None,
        given=(await list_grants(visit, given)).items if action.review == "released" else [],
        agent=await get_agent(visit, action.agent_id) if reads_org else None,
        preceding=await _listed(visit, earlier),
    )


@page(f"/console/actions/{ID}/state")
async def action_state(visit: Visit) -> Reply:
    """The part of an open hold's page that refreshes."""
    visit.key.require(*get_action.scopes)
    action = await visit.services.db.read(actions.get_action, visit.key, visit.id, arguments=False)
    return Html("action_state.html", **await _state(visit, action))


@page(f"/console/actions/{ID}/json")
async def action_json(visit: Visit) -> Reply:
    """Everything, however large."""
    visit.key.require("review", "member")
    action = await get_action(visit, visit.id)
    if action.salt is None:
        if not visit.key.reads_arguments:
            visit.key.require("review")
        raise NotFound(f"the arguments of action {action.action_id} were erased")
    body = await asyncio.to_thread(_whole_text, action)
    return web.Response(body=body, content_type="text/plain", charset="utf-8")


@change(f"/console/actions/{ID}/review", action_page)
async def review(visit: Visit) -> Reply:
    grant = visit.text("grant")  # A button sends one field, so a grant implies the release.
    outcome = visit.text("outcome") or (grant and "released")
    new = shape({"outcome": outcome, "note": visit.text("note"), "grant": grant}, NewReview)
    await review_action(visit, visit.id, new)
    return Redirect(f"/console/actions/{visit.id}")


@change(f"/console/actions/{ID}/withdraw", action_page)
async def withdraw(visit: Visit) -> Reply:
    await withdraw_release(visit, visit.id, shape({"note": visit.text("note")}, Withdrawal))
    return Redirect(f"/console/actions/{visit.id}")


async def _policy(visit: Visit, digest: str) -> _Policy:
    stored = await get_policy(visit, PolicyQuery(digest))
    document = msgspec.json.decode(stored.policy, type=_Document)
    return _Policy(stored.name, {rule.id: rule for rule in document.rules}, document.counters)


async def _state(visit: Visit, action: ActionView) -> dict[str, Any]:
    waiting = await _without_arguments(visit, ActionQuery(review="open", limit=2))
    others = (hold.action_id for hold in waiting.items if hold.action_id != action.action_id)
    return {"action": action, "next_hold": next(others, None)}


async def _listed(visit: Visit, query: ActionQuery) -> Page[ActionView]:
    """A few huge calls shorten the API's page. They must not push other holds out of sight."""
    found = await list_actions(visit, query)
    if found.next_cursor and len(found.items) < query.limit:
        return await _without_arguments(visit, query)
    return found


async def _without_arguments(visit: Visit, query: ActionQuery) -> Page[ActionView]:
    return await visit.services.db.read(actions.list_actions, visit.key, query, arguments=False)


def _whole_text(action: ActionView) -> bytes:
    call = msgspec.json.encode(
        {"tool": action.tool, "args": action.args, "context": action.context}
    )
    text = indented(call)
    # The text is escaped in pieces, since one long call would keep the GIL from the event loop.
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return b"".join(visible(piece, keep="\n").encode() for piece in pieces)
