import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.grants import POLICY, give
from tests.support.no_dns import NoDns
from vigil.server.routes import api_routes

pytest.importorskip("schemathesis", reason="schemathesis is not installed")

CONFIG = """
headers = {{ Authorization = "Bearer {admin}" }}

[checks]
# These expect a deleted thing to be gone; VIGIL keeps it readable.
use_after_free.enabled = false
# A schema cannot say all that is refused, such as a name that is taken or a rule that is not CEL.
positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "409", "412", "422"]

[[operations]]
include-name = "POST /actions"
headers = {{ Authorization = "Bearer {agent}" }}

# The hook answers bad input with a 200 that denies the call, since an error could let it run.
[[operations]]
include-name = "POST /hooks/claude-code"
headers = {{ Authorization = "Bearer {agent}" }}
checks.negative_data_rejection.enabled = false
parameters = {{ "query.wait" = 0 }}

# A precondition is checked before the body is looked at.
[[operations]]
include-name = "PUT /policy"
checks.negative_data_rejection.expected-statuses = ["4xx"]

# Grants are kept in another org, since each new policy would end them.
[[operations]]
include-path-regex = "^/grants"
headers = {{ Authorization = "Bearer {granting}" }}
"""


def make_objects(vigil, agent, receiver):
    """Ids that exist, the ids that must stay usable, and what to change in their place."""
    webhook = vigil.webhook(receiver.url)
    held = vigil.agent("held").post("/actions", {"tool": "pay", "args": {"amount": 1.5}})
    agent.post("/actions", {"tool": "read", "args": {}})
    vigil.put("/policy", "default: hold")
    vigil.put("/policy?name=trial", "mode: shadow")
    vigil.new_key("read", person="someone")
    released = vigil.agent("released").post("/actions", {"tool": "pay", "args": {}})["action_id"]
    vigil.post(f"/actions/{released}/review", {"outcome": "released"})
    own_keys = [key.get("/keys/self")["id"] for key in (vigil, agent)]
    return {
        "real": {
            "agent_id": "held",
            "action_id": held["action_id"],
            "webhook_id": webhook["id"],
            "delivery_id": vigil.deliveries(webhook)[0]["id"],
            "seq": 1,
            "handle": "someone",
        },
        "released": released,
        "kept": {
            "key_id": own_keys,
            "webhook_id": [webhook["id"]],
            "agent_id": ["held", "released"],
        },
        "spare": {
            "key_id": vigil.new_key("read").get("/keys/self")["id"],
            "webhook_id": vigil.webhook(receiver.url)["id"],
            "agent_id": "assistant",
        },
    }


def test_the_server_does_what_its_description_says(start_vigil, receiver, tmp_path):
    vigil = start_vigil(resolver=NoDns)
    agent = vigil.agent()
    given = {"receiver": receiver.url, **make_objects(vigil, agent, receiver)}
    granting = vigil.new_org("granting")
    granting.put("/policy", POLICY)
    given["real"]["grant_id"] = give(granting, granting.agent(), "make")[0]["id"]
    config = CONFIG.format(admin=vigil.key, agent=agent.key, granting=granting.key)
    (tmp_path / "schemathesis.toml").write_text(config)
    environment = {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("hooks.py")),
        "FUZZING_GIVEN": json.dumps(given),
    }
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{vigil.url}/openapi.json"),
            *("--url", vigil.url, "--phases", "coverage,fuzzing,stateful"),
            *("--max-examples", os.environ.get("FUZZ_EXAMPLES", "15"), "--seed", "1"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--no-shrink"),
            *("--continue-on-failure", "--max-redirects", "0"),
        ],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    routes = {f"{route.method} {route.path}" for route in api_routes()} - {"GET /openapi.json"}
    assert routes - set((tmp_path / "succeeded.txt").read_text().splitlines()) == set()
    urls = [webhook["url"] for webhook in vigil.items("/webhooks")]
    assert len(urls) > 1
    assert all(url.startswith(receiver.url) for url in urls)
