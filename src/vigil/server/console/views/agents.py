from msgspec import Struct

from vigil.fields import Name
from vigil.gate.agents.collapse import AgentNote
from vigil.jsontext import shape
from vigil.pages import PageQuery
from vigil.server.console.charts import score_chart
from vigil.server.console.visit import (
    Html,
    Notice,
    Redirect,
    Reply,
    Visit,
    address,
    change,
    page,
)
from vigil.server.routes.agents import collapse_agent, get_agent, list_agents, restore_agent


class AgentQuery(Struct):
    id: Name  # not in the path, where a browser would rewrite an id such as ".."


@page("/console/agents")
async def agents_page(visit: Visit) -> Reply:
    return Html("agents.html", agents=await list_agents(visit, visit.query(PageQuery)))


@page("/console/agent")
async def agent_page(visit: Visit) -> Reply:
    agent = await get_agent(visit, visit.query(AgentQuery).id)
    return Html("agent.html", agent=agent, chart=score_chart(agent, visit.services.clock.now()))


@change("/console/agent/collapse", agent_page)
async def collapse(visit: Visit) -> Reply:
    agent = await collapse_agent(visit, visit.query(AgentQuery).id, _note(visit))
    notice = Notice("Collapsed. Every call from this agent is refused until it is restored.")
    return Redirect(address("/console/agent", id=agent.agent_id), notice)


@change("/console/agent/restore", agent_page)
async def restore(visit: Visit) -> Reply:
    agent = await restore_agent(visit, visit.query(AgentQuery).id, _note(visit))
    notice = Notice("Restored, with a clean score.")
    return Redirect(address("/console/agent", id=agent.agent_id), notice)


def _note(visit: Visit) -> AgentNote:
    return shape({"note": visit.text("note")}, AgentNote)
