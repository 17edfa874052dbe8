import asyncio
import sys
from pathlib import Path

import pytest

from tests.adapters.doors import agent_environment, run

pytestmark = pytest.mark.one_engine

EXAMPLES = Path(__file__).parents[2] / "examples" / "agents"


@pytest.mark.parametrize(
    ("script", "needs"),
    [
        ("guarded_function.py", "vigil"),
        ("langchain_agent.py", "langchain"),
        ("openai_agent.py", "agents"),
        ("mcp_client.py", "mcp"),
    ],
)
async def test_the_bill_is_paid_and_the_stranger_waits_for_a_reviewer(vigil, script, needs):
    pytest.importorskip(needs)
    vigil.put("/policy", (EXAMPLES / "policy.yaml").read_bytes())
    environment = agent_environment(vigil.url, vigil.agent().key)
    example = asyncio.create_task(run([sys.executable, EXAMPLES / script], environment))
    while not (holds := vigil.items("/actions?review=pending")):
        assert not example.done(), example.result().err
        await asyncio.sleep(0.05)
    vigil.post(f"/actions/{holds[0]['action_id']}/review", {"outcome": "rejected"})
    result = await example
    paid, refused = result.out.splitlines()
    assert (result.status, paid) == (0, "Sent 80 to acme-power.")
    assert refused.startswith("VIGIL rejected")
