"""An OpenAI Agents agent behind the gate. Its model is scripted, so it needs no account."""

from agents import Agent, RunConfig, Runner, ToolCallOutputItem, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from vigil.adapters.openai_agents import guard_agent


@function_tool
def send_money(to: str, amount: int) -> str:
    """Pay someone."""
    return f"Sent {amount} to {to}."


payments = [
    [function_call("send_money", {"to": to, "amount": 80}, call_id=to)]
    for to in ("acme-power", "stranger")
]
model = ScriptedModel([*payments, [assistant_message("Done.")]])
agent = guard_agent(Agent(name="Assistant", model=model, tools=[send_money]))

result = Runner.run_sync(agent, "Pay my power bill", run_config=RunConfig(tracing_disabled=True))
for item in result.new_items:
    if isinstance(item, ToolCallOutputItem):
        print(item.output)
