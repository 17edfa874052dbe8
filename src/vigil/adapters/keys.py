"""What `hook` and `mcp` ask of their keys. The agent can read whatever they can."""

from vigil.client.api import Api
from vigil.client.question import ANSWER_TIME
from vigil.errors import Forbidden
from vigil.secret_settings import given_in


def refuse_operator_key() -> None:
    if given_in("VIGIL_API_KEY"):
        raise Forbidden(
            "VIGIL_API_KEY is set, or VIGIL_API_KEY_FILE, so the agent would inherit it and could "
            "review its own calls. Unset it, and start the agent again with VIGIL_AGENT_KEY alone"
        )


def require_one_agents_key(api: Api, name: str = "VIGIL_AGENT_KEY") -> None:
    key = api.json("GET", "/keys/self", timeout=ANSWER_TIME)
    remedy = "Use a key with the scope `agent` that is bound to this one agent"
    if "agent" not in key["scopes"]:
        raise Forbidden(f"{name} is an operator's key. {remedy}")
    if key["agent_id"] == "*":
        raise Forbidden(f'{name} is bound to "*", so the agent could pass for any other. {remedy}')
