"""The README's first webhook, typed as it stands but on a free port."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.postgres import free_port
from tests.support.waiting import eventually

README = Path(__file__).parents[2] / "README.md"


@pytest.mark.one_engine
def test_a_verified_hold_reaches_the_readmes_receiver(start_vigil, tmp_path):
    vigil = start_vigil(retry_schedule=(200,) * 100)  # the receiver may not be listening yet
    text = README.read_text().replace("8000", str(free_port()))
    blocks = re.findall(r"```(?:sh|python)\n(.*?)```", text, re.DOTALL)
    (tmp_path / "receiver.py").write_text(next(one for one in blocks if "class Receiver" in one))
    commands = next(one for one in blocks if "receiver.py" in one)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | vigil.env | {"PATH": path, "PYTHONUNBUFFERED": "1"}
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["sh", "-c", f"{commands}\nwait"],
            cwd=tmp_path,
            env=env,
            stdout=output,
            start_new_session=True,
        )
    try:
        eventually(lambda: re.search(r'verified .*"gate.hold"', Path(output.name).read_text()))
    finally:
        os.killpg(shell.pid, signal.SIGTERM)
        shell.wait()
