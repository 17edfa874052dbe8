"""A LangChain agent behind the gate. Its model is scripted, so it needs no account."""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage

from vigil.adapters.langchain import VigilMiddleware


def send_money(to: str, amount: int) -> str:
    """Pay someone."""
    return f"Sent {amount} to {to}."


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self


def pay(to: str) -> AIMessage:
    call = {"id": to, "name": "send_money", "args": {"to": to, "amount": 80}}
    return AIMessage("", tool_calls=[call])


model = ScriptedModel(messages=iter([pay("acme-power"), pay("stranger"), "Done."]))
agent = create_agent(model, [send_money], middleware=[VigilMiddleware()])

for message in agent.invoke({"messages": [("user", "Pay my power bill")]})["messages"]:
    if isinstance(message, ToolMessage):
        print(message.text)
