import logging
import time
from typing import Annotated

from msgspec import Meta, Raw, Struct

from vigil.adapters.hook import mapping
from vigil.adapters.hook.mapping import HookCall, HookReply
from vigil.client.decision import Blocked, Decision
from vigil.client.question import LONGEST_WAIT
from vigil.errors import Forbidden, Refusal
from vigil.gate.decisions.hook_input import HookInput, read_hook_input
from vigil.gate.records.conversations import Sighting, known_project, note_sightings
from vigil.jsontext import encode
from vigil.orgs.keys import ANY_AGENT
from vigil.server.routing import Context, route

log = logging.getLogger("vigil.api")


class HookQuery(Struct, forbid_unknown_fields=True):
    wait: Annotated[float, Meta(ge=0, le=60)] = LONGEST_WAIT


@route("POST", "/hooks/claude-code", "agent")
async def claude_code_hook(
    ctx: Context, body: Annotated[bytes, HookInput], query: HookQuery
) -> HookReply:
    """Judges a tool call as Claude Code's HTTP hook. A call that cannot be judged is denied."""
    try:
        return await _judge(ctx, body, query.wait)
    except Refusal as refusal:
        await ctx.admission.turn_away(refusal)
        return mapping.denial(str(Blocked.unjudged(refusal)))
    except Exception:
        log.exception("POST /hooks/claude-code failed")
        return mapping.denial(str(Blocked.unjudged("the server's log has the cause")))


async def _judge(ctx: Context, body: bytes, wait: float) -> HookReply:
    services, started = ctx.services, time.monotonic()
    call, args = await services.gate.read(ctx.admission, read_hook_input, body)
    entrypoint = ctx.request.headers.get(mapping.ENTRYPOINT_HEADER, "")
    asking = mapping.can_ask(mapping.CLAUDE_CODE, call, entrypoint)
    context = mapping.context_of(call, await _project_dir(ctx, call))
    action = {"tool": call.tool, "args": Raw(args), "context": context}
    text = encode(action | {"can_ask": asking, "wait": wait})
    answer = await services.gate.submit(ctx.admission, text, None)
    if not ctx.admission.is_waiting:  # Waiting for a reviewer would distort the histogram.
        services.meters.decisions[ctx.key.org_id].add(time.monotonic() - started)
    decision = Decision._make(getattr(answer, field) for field in Decision._fields)
    return mapping.reply_to(decision, services.public_url, asking=asking)


async def _project_dir(ctx: Context, call: HookCall) -> str | None:
    db, key = ctx.services.db, ctx.key
    if key.agent_id is None or key.agent_id == ANY_AGENT:
        raise Forbidden('a hook needs a key that is bound to one agent, and not to "*"')
    if not (call.conversation_id and call.cwd):
        return None
    sighting = Sighting(key.agent_id, call.conversation_id, call.cwd)
    async with ctx.admission.share.reads:
        known = await db.read(known_project, key.org_id, sighting)
    return known or await db.write_grouped(note_sightings, key.org_id, sighting, size=len(call.cwd))
