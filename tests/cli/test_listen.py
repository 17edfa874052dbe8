import json
import re
import signal

import pytest

from tests.support.api import Api

pytestmark = pytest.mark.one_engine


def listening(cli, *options):
    process = cli.start("listen", *options)
    return process, re.match(r"Listening at (\S+)", process.stderr.readline())[1]


def active(vigil):
    return [webhook["active"] for webhook in vigil.items("/webhooks")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_prints_what_comes_and_deactivates_when_stopped(cli, vigil, stop):
    process, _ = listening(cli)
    vigil.publish(reason="pay \u202eme\x9b")
    assert re.fullmatch(r"gate.alert  \S{36}  signature verified\n", process.stdout.readline())
    assert active(vigil) == [True]
    process.send_signal(stop)
    assert '"reason": "pay ⟨U+202E⟩me⟨U+009B⟩"' in process.stdout.read()
    assert (process.wait(), active(vigil)) == (0, [False])


def test_json_is_one_line_for_each_chosen_event(cli, vigil):
    process, _ = listening(cli, "--json", "--event", "gate.hold", "--count", "2")
    for event in ("gate.alert", "gate.hold", "gate.hold"):
        vigil.publish(event)
    lines = process.communicate()[0].splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["gate.hold"] * 2


def test_a_forged_request_is_refused_and_not_printed(cli):
    process, url = listening(cli)
    assert Api(url, None).request("POST", "/", {"event": "gate.hold"}).status == 401
    process.terminate()
    printed, warnings = process.communicate()
    assert printed == ""
    assert "the signature header is missing" in warnings


def test_a_closed_pipe_deactivates_too(cli, vigil):
    process, _ = listening(cli)
    process.stdout.close()
    vigil.publish()
    assert (process.wait(), active(vigil)) == (141, [False])


def test_it_says_when_the_server_cannot_reach_it(cli, vigil, receiver):
    process = cli.start("listen", "--url", receiver.url)
    assert "something else answered there" in process.communicate()[1]
    assert (process.returncode, active(vigil)) == (1, [False])


def test_a_taken_port_registers_nothing(cli, vigil, receiver):
    assert "--port" in cli("listen", "--port", receiver.server_port, code=6).stderr
    assert active(vigil) == []


def test_a_server_without_dev_names_the_flag(cli, vigil):
    vigil.restart(allowed_networks=())
    assert "--allow-network" in cli("listen", code=3).stderr
