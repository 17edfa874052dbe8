import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.no_dns import NoDns

pytest.importorskip("schemathesis", reason="schemathesis is not installed")

CONFIG = """
headers = {{ Authorization = "Bearer {admin}" }}

[checks]
# These expect a deleted thing to be gone; VIGIL keeps it readable.
use_after_free.enabled = false
# A schema cannot say all that is refused, such as a name that is taken or a rule that is not CEL.
positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "409", "422"]

[[operations]]
include-name = "POST /actions"
headers = {{ Authorization = "Bearer {agent}" }}
"""


def test_the_server_does_what_its_description_says(start_vigil, receiver, tmp_path):
    vigil = start_vigil(resolver=NoDns)
    webhook, agent, spare = vigil.webhook(receiver.url), vigil.agent(), vigil.new_key("read")
    for tool in ("read", "write", "send"):
        agent.post("/actions", {"tool": tool, "args": {"n": 1.5}})
    given = {
        "receiver": receiver.url,
        "own_keys": [str(key.get("/keys/self")["id"]) for key in (vigil, agent)],
        "spare_key": spare.get("/keys/self")["id"],
        "real_ids": {
            "agent_id": "assistant",
            "action_id": 2,
            "webhook_id": webhook["id"],
            "delivery_id": vigil.deliveries(webhook)[0]["id"],
        },
    }
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(admin=vigil.key, agent=agent.key))
    environment = {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("hooks.py")),
        "FUZZING_GIVEN": json.dumps(given),
    }
    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{vigil.url}/openapi.json"),
            *("--url", vigil.url, "--checks", "all", "--phases", "coverage,fuzzing,stateful"),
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
    urls = [webhook["url"] for webhook in vigil.items("/webhooks")]
    assert len(urls) > 1
    assert all(url.startswith(receiver.url) for url in urls)
    assert len(agent.items("/actions")) > 3
