import os
import pty
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import takewhile

import pytest

from tests.support.api import Api
from tests.support.commands import run
from tests.support.process import serve_env, served
from tests.support.waiting import eventually


def test_the_first_start_prints_a_key_once(settings, tmp_path):
    settings, log = replace(settings, admin_key=None), tmp_path / "log"
    with served(settings, log):
        key = re.search(r"^export VIGIL_API_KEY=(\S+)$", log.read_text(), re.MULTILINE)[1]
    with served(settings, log) as (_, org):
        assert Api(org.url, key).get("/keys/self")["org"] == "default"
        assert Api(org.url, None).get("/healthz") == {"status": "ok"}
        assert "VIGIL_API_KEY" not in log.read_text()


def test_outside_dev_a_log_gets_no_key_but_a_way_to_one(settings, tmp_path):
    settings, log = replace(settings, admin_key=None), tmp_path / "log"
    with served(settings, log, dev=False) as (_, org):
        assert not re.search(r"vigil_[\w-]{43}", log.read_text())
        advice = re.search("`vigil (admin recover-key .*)`", log.read_text())[1]
        words = advice.replace(" URL", f" {settings.database_url}").split()
        key = run(serve_env(settings), *words).stdout.strip()
        assert Api(org.url, key).get("/keys/self")["scopes"] == ["admin"]


@pytest.mark.one_engine
def test_a_terminal_is_shown_the_first_key(settings):
    screen, terminal = pty.openpty()
    command, env = [sys.executable, "-m", "vigil", "serve"], serve_env(settings)
    del env["VIGIL_ADMIN_KEY"]
    with subprocess.Popen(command, env=env, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            with open(screen) as lines:
                shown = "".join(takewhile(lambda line: "serving on" not in line, lines))
        finally:
            process.kill()
    assert re.search(r"export VIGIL_API_KEY=vigil_[\w-]{43}", shown)


@pytest.mark.one_engine
def test_the_variables_of_a_kubernetes_service_are_not_settings(settings, tmp_path):
    env = {"VIGIL_PORT": "tcp://10.0.0.1:80", "VIGIL_HOST": "127.0.87.50\n", "VIGIL_ORG": "lab\r"}
    with served(settings, tmp_path / "log", env=env) as (_, org):
        assert org.url == "http://127.0.87.50:8750"
        assert org.get("/keys/self")["org"] == "lab"


@pytest.mark.one_engine
def test_key_storage_is_given_in_mib_a_minute(settings, tmp_path):
    call = {"tool": "write", "args": {"text": "x" * 2_000_000}}
    with served(settings, tmp_path / "log", "--key-storage", "1") as (_, org):
        agent = org.agent()
        first, second = (agent.request("POST", "/actions", call) for _ in range(2))
    assert (first.status, second.status) == (200, 429)
    assert "its 1 MiB for a minute" in second.message


def test_sigterm_answers_waiters_and_exits_cleanly(settings, tmp_path):
    with served(settings, tmp_path / "log") as (process, org), ThreadPoolExecutor() as pool:
        waiting = pool.submit(org.agent().post, "/actions", {"tool": "a", "args": {}, "wait": 60})
        eventually(lambda: org.items("/actions"))
        process.terminate()

        assert waiting.result()["review"] == "pending"
        assert process.wait() == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_no_secret_reaches_the_log_or_the_disk(settings, tmp_path, receiver, request):
    receiver.answer = (500, {}, b"")
    with served(settings, tmp_path / "log") as (_, org):
        webhook = org.webhook(f"{receiver.url}/private-path?token=private-query")
        agent = org.agent()
        agent.post("/actions", {"tool": "pay", "args": {"to": "private-argument"}})
        eventually(lambda: org.deliveries(webhook)[0]["attempts"])
        with socket.create_connection(("127.0.0.1", int(org.url.rpartition(":")[2]))) as client:
            client.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {org.key}\r\n\r\n".encode())
            assert b" 400 " in client.recv(100)

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    if settings.database_url:
        files += (request.getfixturevalue("postgres").folder / "data/pg_wal").glob("0*")
    secrets = [org.key, agent.key, webhook["secret"], "private-path", "private-argument"]
    stored = b"".join(path.read_bytes() for path in files)
    assert b"action.decided" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []


def test_a_delivery_cut_off_by_a_kill_is_sent_again_with_its_id(settings, tmp_path, receiver):
    receiver.answer = lambda _: receiver.closing.wait() and 200
    flags = ["--delivery-timeout", "1s"]
    with served(settings, tmp_path / "log", *flags) as (_, org):
        org.webhook(receiver.url)
        org.publish()
        receiver.wait_for(1)
    receiver.answer = 200
    with served(settings, tmp_path / "log", *flags):
        first, second = receiver.wait_for(2)

    assert first.body == second.body
    assert first.headers["X-VIGIL-Delivery"] == second.headers["X-VIGIL-Delivery"]


@pytest.mark.one_engine
def test_a_dead_dispatcher_ends_the_process(settings, receiver):
    broken = """
import asyncio
from vigil.cli import main
from vigil.webhooks.dispatch.dispatcher import Dispatcher
async def die(self):
    await asyncio.sleep(0.1)
    raise RuntimeError("broken on purpose")
Dispatcher._tick_forever = die
main()
"""
    command = [sys.executable, "-c", broken, "serve"]
    ended = subprocess.run(command, env=serve_env(settings), capture_output=True, text=True)

    assert ended.returncode == 1 and "broken on purpose" in ended.stderr


@pytest.mark.one_engine
def test_health_fails_once_the_dispatcher_has_stopped(vigil):
    async def stop_dispatcher():
        vigil.server.background.cancel()

    vigil.call(stop_dispatcher)

    eventually(lambda: vigil.request("GET", "/healthz").status == 503)


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--allow-network", "10.0.0.1/8"], {}, "--allow-network"),
        (["--retry-schedule", "1m,5"], {}, "--retry-schedule"),
        (["--org", "Acme Inc"], {}, "org"),
        ([], {"VIGIL_KEY_STORAGE": "0"}, "VIGIL_KEY_STORAGE"),
        (["--data-dir", "/dev/null/data"], {}, "--data-dir"),
        ([], {"VIGIL_RETRY_SCHEDULE": "1m,5"}, "VIGIL_RETRY_SCHEDULE"),
        ([], {"VIGIL_HOST": "http://127.0.0.1:8750"}, "VIGIL_HOST"),
        ([], {"VIGIL_ADMIN_KEY": "short"}, "VIGIL_ADMIN_KEY"),
        ([], {"VIGIL_MASTER_KEY": "short"}, "VIGIL_MASTER_KEY"),
    ],
)
def test_a_bad_setting_stops_the_start_with_its_name(settings, flags, env, cause):
    command = [sys.executable, "-m", "vigil", "serve", *flags]
    env = serve_env(settings) | env
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    assert ended.returncode != 0
    assert cause in ended.stderr and "Traceback" not in ended.stderr
