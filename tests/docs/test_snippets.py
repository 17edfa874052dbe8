"""Runs each page's blocks in order, in an empty folder, against a fresh server.

All `sh` blocks share one shell. A `python` or `js` block is a program of its own, and sees what
the shell has exported. A `yaml` block must parse, and a policy must pass `vigil policy check`.

Comments before a block: `not run: REASON` skips it, `file: NAME` saves it instead of running it,
and `setup: COMMAND` runs a command that readers need not see.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.support.manual import PAGES, blocks, page_id
from tests.support.no_dns import NoDns
from tests.support.node import TYPESCRIPT, node_with

pytestmark = pytest.mark.one_engine

SUFFIXES = {"sh": "sh", "python": "py", "js": "mjs", "yaml": "yaml"}
SHOWN_ONLY = {"text", "json", "jsonl", "ini", "toml", "mermaid", "http", "dockerfile", "nginx"}
POLICY_KEYS = {"default", "rules", "lists", "examples", "hold_timeout"}
LITERAL_ADDRESS = re.compile(r"https?://(?:[^/\s@]*@)?((?:[0-9.]{7,}|\[[0-9a-fA-F:.]+\])(?::\d+)?)")


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_no_block_escapes_by_its_language(page):
    assert {block.language for block in blocks(page)} <= {*SUFFIXES, *SHOWN_ONLY}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_the_page_runs(page, start_vigil, receiver, tmp_path):
    vigil = start_vigil(resolver=NoDns)
    script = ["set -eo pipefail"]
    for block in blocks(page):
        if (block.language in SUFFIXES or block.file) and not block.not_run:
            _skip_without_its_tools(block)
            source = tmp_path / f"line_{block.line}.{SUFFIXES.get(block.language, 'txt')}"
            source.write_text(_confined(block.text, vigil, receiver))
            script += [f"echo '--- {page.name}:{block.line}'", *_commands(block, source)]
    status, output = _run_shell("\n".join([*script, "echo '--- end'"]), vigil, tmp_path)
    print(output)
    assert (status, output.count("--- end")) == (0, 1), output[output.rfind(f"--- {page.name}") :]


def _skip_without_its_tools(block):
    for module in re.findall(r"^from (agents|langchain|mcp)\b", block.text, re.MULTILINE):
        pytest.importorskip(module)
    for program in re.findall(r"\b(curl|jq|openssl) ", block.text):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def _confined(text, vigil, receiver):
    """Port 8750 stands for the server and 8000 for the reader's receiver; both are the test's."""
    own = {"8750": vigil.url, "8000": receiver.url}
    text = re.sub(r"http://(?:127\.0\.0\.1|localhost):(8750|8000)\b", lambda m: own[m[1]], text)
    strangers = {f"http://{address}" for address in LITERAL_ADDRESS.findall(text)} - {*own.values()}
    assert not strangers, "a block that runs may name only example hosts, and ports 8750 and 8000"
    return text


def _commands(block, source):
    path = shlex.quote(str(source))
    if block.file:
        yield f"cp {path} {shlex.quote(block.file)}"
    if block.language == "yaml":
        document = yaml.safe_load(source.read_text())
        if isinstance(document, dict) and POLICY_KEYS & document.keys():
            yield f"vigil policy check {path}"
    elif not block.file:
        yield f"{_interpreter(block.language, source.parent)} {path}"


def _interpreter(language, folder):
    if language != "js":
        return {"sh": "source", "python": "python"}[language]
    package = folder / "node_modules" / "vigil-gate"
    if not package.exists():
        package.parent.mkdir()
        package.symlink_to(TYPESCRIPT)
    return node_with(TYPESCRIPT / "dist")


def _run_shell(script, vigil, tmp_path):
    folder, log = tmp_path / "empty", tmp_path / "output.txt"
    folder.mkdir()
    environment = os.environ | vigil.env
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment["PYTHONPATH"] = str(folder)
    environment["VIGIL_DATA_DIR"] = str(vigil.settings.data_dir)
    environment["HOME"] = environment["XDG_DATA_HOME"] = str(tmp_path / "home")
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(200)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # what the page left in the background
    return shell.wait(), log.read_text(errors="replace")
