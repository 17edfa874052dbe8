from vigil.fields import Name
from vigil.gate.agents import collapse, views
from vigil.gate.agents.collapse import AgentNote
from vigil.gate.agents.views import AgentDetail, AgentView
from vigil.pages import Page, PageQuery
from vigil.server.routing import Context, route


@route("GET", "/agents", "read", "member")
async def list_agents(ctx: Context, query: PageQuery) -> Page[AgentView]:
    """Lists the agents that have acted. A member sees only their own."""
    return await ctx.services.db.read(views.list_agents, ctx.key, query)


@route("GET", "/agents/{agent_id}", "read", "member")
async def get_agent(ctx: Context, agent_id: Name) -> AgentDetail:
    """Shows an agent's state, its score and the ledger entries behind it."""
    return await ctx.services.db.read(views.get_agent, ctx.key, agent_id)


@route("POST", "/agents/{agent_id}/collapse", "admin", urgent=True)
async def collapse_agent(ctx: Context, agent_id: Name, body: AgentNote) -> AgentDetail:
    """Refuses all that the agent does, rejects its open holds, and ends its releases and grants."""
    return await ctx.services.db.write_urgent(collapse.collapse_agent, ctx.key, agent_id, body.note)


@route("POST", "/agents/{agent_id}/restore", "admin")
async def restore_agent(ctx: Context, agent_id: Name, body: AgentNote) -> AgentDetail:
    """Ends a collapse and resets the score."""
    return await ctx.services.db.write(collapse.restore_agent, ctx.key, agent_id, body.note)
