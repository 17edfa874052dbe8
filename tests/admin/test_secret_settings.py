"""Every secret setting is read in the same ways."""

from dataclasses import replace

import pytest

from tests.adapters import doors
from tests.adapters.test_hook import CALL
from tests.admin.commands import NEW_KEY, admin
from tests.support.commands import run
from tests.support.process import serve_env, served
from tests.support.server import MASTER_KEY
from tests.webhooks.transport.test_proxy import Proxy
from vigil import sign
from vigil.client import Gate

WAYS = ["file", "env", "_FILE", "quoted"]


@pytest.fixture
def given(tmp_path):
    """The variables that give each secret in one way. Files are as Windows saves them."""

    def variables(way, **secrets):
        env = {}
        for name, value in secrets.items():
            file = tmp_path / name
            file.write_text(f"\ufeff{value}\r\n")
            env |= {
                "file": {name: f"file:{file}"},
                "quoted": {name: f' "File:{file}"'},
                "env": {name: f"env:MY_{name}", f"MY_{name}": value},
                "_FILE": {name: "", f"{name}_FILE": str(file)},
            }[way]
        return env

    return variables


@pytest.mark.parametrize("way", ["file", "_FILE"])
def test_the_servers_secrets(settings, tmp_path, given, way):
    secrets = {"VIGIL_ADMIN_KEY": settings.admin_key, "VIGIL_MASTER_KEY": MASTER_KEY}
    if settings.database_url:
        secrets["VIGIL_DATABASE_URL"] = settings.database_url
    proxy = Proxy()
    env = given(way, **secrets, VIGIL_PROXY=proxy.url)
    with proxy, served(settings, tmp_path / "log", env=env) as (_, org):
        assert org.get("/keys/self")["name"] == "admin"
        org.post(f"/webhooks/{org.webhook(f'{proxy.url}/hook')['id']}/test", {})
        assert proxy.requests[0].startswith(f"POST {proxy.url}/hook ")
        assert run(serve_env(settings) | env, "admin", "recover-key").exit_code == 0
    assert not (settings.data_dir / "master.key").exists()
    assert (settings.data_dir / "vigil.db").exists() == (settings.database_url is None)


@pytest.mark.one_engine
def test_the_new_master_key(vigil, given):
    vigil.stop()
    admin(vigil, "rotate-master-key", **given("_FILE", VIGIL_NEW_MASTER_KEY=NEW_KEY))
    vigil.restart(master_key=NEW_KEY)
    assert vigil.get("/keys/self")["name"] == "admin"


@pytest.mark.one_engine
@pytest.mark.parametrize("way", WAYS)
def test_the_clients_secrets(vigil, given, way, monkeypatch):
    env = given(
        way,
        VIGIL_API_KEY=vigil.key,
        VIGIL_AGENT_KEY=vigil.agent().key,
        VIGIL_WEBHOOK_SECRET="whsec_example",
    )
    for name, value in (env | {"VIGIL_URL": vigil.url}).items():
        monkeypatch.setenv(name, value)
    vigil.put("/policy", "default: pass")

    assert "acme" in run({}, "keys", "self").stdout
    assert Gate().check("read", {}).allowed
    signed = run({}, "sign", "--timestamp", 1, input="body").stdout
    assert signed.strip() == sign("whsec_example", b"body", 1)


@pytest.mark.one_engine
@pytest.mark.parametrize("way", ["file", "_FILE"])
async def test_the_hook_reads_its_key_and_refuses_an_operators(vigil, given, way):
    vigil.put("/policy", "default: pass")
    env = doors.agent_environment(vigil.url, "") | given(way, VIGIL_AGENT_KEY=vigil.agent().key)
    hook = [doors.VIGIL, "hook"]
    assert (await doors.run(hook, env, CALL)).status == 0

    beside = await doors.run(hook, env | given(way, VIGIL_API_KEY=vigil.key), CALL)
    assert beside.status == 2 and "VIGIL_API_KEY is set" in beside.err


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"VIGIL_MASTER_KEY": "file:{}/absent"}, "absent: No such file"),
        ({"VIGIL_MASTER_KEY_FILE": "{}/empty"}, "empty is empty"),
        ({"VIGIL_MASTER_KEY_FILE": "{}"}, "Is a directory"),
        ({"VIGIL_MASTER_KEY_FILE": "{}/wide"}, "not UTF-8"),
        ({"VIGIL_MASTER_KEY_FILE": "/dev/zero"}, "over 16 MiB"),
        ({"VIGIL_MASTER_KEY_FILE": "{}/empty", "VIGIL_MASTER_KEY": NEW_KEY}, "both"),
        ({"VIGIL_MASTER_KEY": "file://{}/wide"}, "with no //"),
        ({"VIGIL_MASTER_KEY": "env:ABSENT"}, "not exported"),
        ({"VIGIL_MASTER_KEY": "env:OTHER", "OTHER": "file:{}/wide"}, "not the value itself"),
    ],
)
def test_a_secret_that_cannot_be_read_is_named(settings, tmp_path, env, cause):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "wide").write_text(NEW_KEY, "utf-16")
    env = {name: value.format(tmp_path) for name, value in env.items()}
    ended = run(serve_env(replace(settings, master_key=None)) | env, "admin", "recover-key")

    assert ended.exit_code == 3
    assert "VIGIL_MASTER_KEY" in ended.stderr and cause in ended.stderr
