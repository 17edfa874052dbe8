import json
import os
import subprocess
import sys

import pytest

from tests.support.commands import run
from tests.support.no_dns import NoDns


class Cli:
    def __init__(self, env):
        self.env = env
        self.processes = []

    def __call__(self, *arguments, code=0, input=None, **env):
        result = run(self.env | env, *arguments, input=input)
        assert code in (None, result.exit_code), result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, stdout=subprocess.PIPE, **env):
        command = [sys.executable, "-m", "vigil", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
        environment = os.environ | self.env | env
        self.processes.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return self.processes[-1]


@pytest.fixture
def vigil(start_vigil):
    return start_vigil(resolver=NoDns)


@pytest.fixture
def cli(vigil, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli = Cli(vigil.env)
    yield cli
    for process in cli.processes:
        process.kill()
        process.wait()
