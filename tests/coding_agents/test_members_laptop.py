"""The commands that the console shows to a member, pasted into their machine's shell."""

import html
import os
import re
from pathlib import Path

import pytest

from tests.adapters.doors import VIGIL
from tests.server.console.visitor import Visitor

pytestmark = pytest.mark.one_engine


@pytest.mark.parametrize("program", ["claude-code", "codex"])
def test_the_pasted_commands_put_the_program_behind_the_gate(laptop, program):
    laptop.vigil.put("/policy", "default: deny")
    member = laptop.vigil.new_key("member", person="ana@example.com")
    page = Visitor(member.url).sign_in(member.key).submit("/console/keys/laptop", name="desk")
    blocks = dict(re.findall(r'<pre id="([\w-]+)"[^>]*>([^<]*)', page.body.decode()))
    # The test is root already, and the machine's own /etc has no settings for sudo.
    script = html.unescape(f'sudo() {{ "$@"; }}\n{blocks["save-key"]}\n{blocks[program]}')
    done = laptop.run("sh", "-ec", script, PATH=f"{Path(VIGIL).parent}:{os.defpath}")
    assert done.returncode == 0, done.stderr

    if program == "codex":
        laptop.codex([("exec_command", {"cmd": "touch denied.made"})])
    else:
        laptop.claude([("Bash", {"command": "touch denied.made"})], "--allowedTools", "Bash")
    assert laptop.made() == set()
    [action] = member.items("/actions")
    assert (action["agent_id"], action["gate_status"]) == ("member:ana@example.com:desk", "deny")
