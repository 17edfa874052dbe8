"""The command as a process: pipes, signals, encodings and completion."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.one_engine


@pytest.mark.parametrize("arguments", [["--help"], ["keys", "list"], ["keys", "self", "--json"]])
def test_a_closed_pipe_ends_it_quietly(cli, arguments):
    reading, writing = os.pipe()
    os.close(reading)
    process = cli.start(*arguments, stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_one_line(cli):
    with open("/dev/full", "w") as full:
        process = cli.start("keys", "list", stdout=full)
    assert (process.communicate()[1], process.returncode) == ("Error: No space left on device\n", 1)


def test_ctrl_c_exits_with_130(cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        process = cli.start("keys", "list", VIGIL_URL=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0] as connection:
            connection.recv(1)
            process.send_signal(signal.SIGINT)
            assert (process.communicate()[1], process.returncode) == ("Error: interrupted\n", 130)


def test_a_terminal_that_is_not_utf8_gets_escapes(cli, vigil):
    vigil.publish(reason="₹")
    assert "\\u20b9" in cli.start("events", "list", PYTHONIOENCODING="latin-1").communicate()[0]


def test_an_unreadable_file_is_named(cli):
    result = cli("webhooks", "create", "https://example.com", "--ca", "absent.pem", code=3)
    assert result.stderr == "Error: absent.pem: No such file or directory\n"


@pytest.mark.parametrize("reply", [b"<html>", b'{"ok": true}', b"null", b""])
def test_another_service_at_the_url_is_no_traceback(cli, receiver, reply):
    receiver.answer = (200, {}, reply)
    assert "Check VIGIL_URL" in cli("webhooks", "test", 1, VIGIL_URL=receiver.url, code=7).stderr


def test_a_misspelt_command_gets_a_suggestion(cli):
    assert "webhooks" in cli("webhoks", code=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("we", ["webhooks"]),
        ("reviews re", ["reject", "release"]),
        ("listen --event review.re", ["review.released", "review.rejected"]),
    ],
)
def test_bash_completes(typed, offered):
    words = ["vigil", *typed.split()]
    script = (
        f'eval "$(vigil completion bash)"; COMP_WORDS=({shlex.join(words)}); '
        f'COMP_CWORD={len(words) - 1}; _vigil_completion vigil; echo "${{COMPREPLY[@]}}"'
    )
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=os.environ | path, capture_output=True)
    assert done.stdout.decode().split() == offered
