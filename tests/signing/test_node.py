"""Python and Node agree, with no server and no VIGIL_URL."""

import os
import subprocess
import sys

import pytest

from tests.support.node import TYPESCRIPT, node_with

SECRET = "whsec_both_ways"
BODY = '{"id":"abc","reason":"₹500 🚨"}\r\n'.encode()
PRELUDE = """
const { sign, verify } = require("vigil-gate");
const [secret, header] = process.argv.slice(1);
const body = require("node:fs").readFileSync(0);
"""


@pytest.fixture
def node():
    return node_with(TYPESCRIPT / "dist")


def run(*command, body=BODY):
    environment = {name: value for name, value in os.environ.items() if "VIGIL" not in name}
    return subprocess.run(command, input=body, capture_output=True, cwd=TYPESCRIPT, env=environment)


def vigil(*arguments, body=BODY):
    return run(sys.executable, "-m", "vigil", *arguments, "--secret", SECRET, body=body)


def test_node_verifies_what_python_signs(node):
    header = vigil("sign").stdout.strip()
    check = [node, "-p", PRELUDE + "JSON.stringify(verify(secret, header, body))", SECRET, header]
    assert run(*check).stdout == b"true\n"
    assert run(*check, body=b" " + BODY).stdout == b"false\n"


def test_python_verifies_what_node_signs(node):
    header = run(node, "-p", PRELUDE + "sign(secret, body)", SECRET).stdout.strip()
    assert vigil("verify", "--header", header).returncode == 0
    assert vigil("verify", "--header", header, body=b" " + BODY).returncode == 1


def test_node_passes_the_shared_vectors(node):
    result = run(node, "--test", "test/signing.test.mjs")
    assert result.returncode == 0, result.stdout.decode()
