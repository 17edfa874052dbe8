"""The proxy with requests piped in: each is answered, and no message is changed on the way."""

import json
import subprocess
import sys

import pytest

from tests.adapters.doors import NOTES_SERVER, VIGIL, agent_environment, run
from tests.support.stub_gate import ALLOWED, DENIED, HANG, stub_gate

# It answers each request with the line that it read, or with the result that the request dictates.
MIRROR = """import json, sys
for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message:
        result = message.get("params", {}).get("arguments", {}).get("answer")
        result = result or json.dumps({"read": line.decode()})
        print('{"jsonrpc":"2.0",  "id":%s,"result":%s}' % (json.dumps(message["id"]), result))
        sys.stdout.flush()
"""
MIRROR_SERVER = [sys.executable, "-c", MIRROR]


def call(request_id, arguments="{}", name="read", more=""):
    params = f'{{"name": "{name}", "arguments": {arguments}{more}}}'
    return f'{{"jsonrpc": "2.0", "id": {request_id}, "method": "tools/call", "params": {params}}}'


async def pipe(gate, *lines, server=MIRROR_SERVER):
    text = "\n".join(lines).encode(errors="surrogateescape")
    result = await run([VIGIL, "mcp", "--", *server], agent_environment(gate.url, "key"), text)
    assert (result.status, result.err) == (0, "")
    return result.out.splitlines()


async def test_the_server_reads_the_clients_bytes_and_the_gate_the_same_numbers():
    numbers = '{"amount":100.000000000000000001,"id":9007199254740993}'
    lines = [
        call(1, numbers, more=', "_meta": {"progressToken": 1.50}'),
        '{ "method":"ping", "id":"\\ud83d", "jsonrpc":"2.0", "extra":"\\u00e9\u00e9" }\r',
    ]
    with stub_gate(ALLOWED) as gate:
        answers = await pipe(gate, *lines, "")
    assert {json.loads(each)["result"]["read"] for each in answers} == {f"{x}\n" for x in lines}
    [request] = gate.requests
    assert f'"args":{numbers}'.encode() in request.body


async def test_the_client_reads_the_servers_bytes():
    deep = ("[" * depth + "]" * depth for depth in (300, 100_000))
    results = [f'{{"value":{each}}}' for each in ('"\\ud83d"', "1.10", "9" * 5000, *deep)]
    with stub_gate(ALLOWED) as gate:
        calls = (call(n, json.dumps({"answer": result})) for n, result in enumerate(results))
        answers = await pipe(gate, *calls)
    expected = [f'{{"jsonrpc":"2.0",  "id":{n},"result":{each}}}' for n, each in enumerate(results)]
    assert sorted(answers) == expected


async def test_each_member_of_a_batch_is_judged_and_one_batch_answers():
    members = [call(1, '{"text": "],\\"["}'), call(2, name="wipe"), "7"]
    notification = '{"jsonrpc": "2.0", "method": "notifications/initialized"}'
    with stub_gate(lambda request: DENIED if b"wipe" in request.body else ALLOWED) as gate:
        [batch] = await pipe(gate, f"[{', '.join(members)}, {notification}]", f"[{notification}]")
    answers = {each["id"]: each for each in json.loads(batch)}
    assert answers.keys() == {1, 2, None}
    assert answers[1]["result"] == {"read": members[0] + "\n"}
    assert "VIGIL denied" in answers[2]["result"]["content"][0]["text"]
    assert answers[None]["error"]["code"] == -32600


async def test_what_a_server_could_read_otherwise_is_refused_with_its_cause():
    ping = '{"jsonrpc": "2.0", "id": %s, "method": "ping", %s}'
    causes = {
        call(0, '"{}"'): "not a JSON object",
        call(1, '{"n": 1e999}'): "finite",
        call(2, '{"n": NaN}'): "finite",
        call(3, '{"to": "shown", "to": "paid"}'): "repeated",
        call(4, more=', "Name": "wipe"'): "must be spelt 'name'",
        call(5, '{"text": "\udcff"}'): "not UTF-8",
        call(6, '{"text": "\\ud83d"}'): "surrogate",
        call(7, '{"deep": ' + "[" * 100_000 + "]" * 100_000 + "}"): "recursion",
        call(8, '{"inputResponses": 1}', more=', "inputResponses": {}'): "both",
        ping % (9, '"method": "tools/call"'): "repeated",
        ping % (10, '"Method": "tools/call"'): "must be spelt 'method'",
        ping % (11, f'"params":\r{call(99)}\r'): "carriage return",
        '{"jsonrpc": "2.0", "id": 12, "method": "tools/call"}': "no tool name",
        '{"id": 13, "method": "tools/call"}': "jsonrpc",
    }
    without_id = [call(14)[:-5], call("null"), call("true"), "[]", "hello"]
    notification = '{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "read"}}'
    with stub_gate(ALLOWED) as gate:
        lines = await pipe(gate, *causes, *without_id, notification)
    assert gate.requests == []
    assert len(lines) == len(causes) + len(without_id)
    answers = {json.loads(line)["id"]: line for line in lines}
    for request_id, cause in enumerate(causes.values()):
        assert cause in answers[request_id]
    assert all("VIGIL" in line for line in lines)


async def test_a_real_server_answers_piped_requests_under_its_own_name():
    pytest.importorskip("mcp")
    client = {"name": "pipe", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}),
        '{"jsonrpc": "2.0", "method": "notifications/initialized"}',
        call(1, '{"text": "one"}'),
        "[" + call(2, '{"text": "two"}') + "]",
    ]
    with stub_gate(ALLOWED) as gate:
        _, *answers = await pipe(gate, *lines, server=NOTES_SERVER)
    [two], one = (json.loads(each) for each in sorted(answers))
    assert "one" in one["result"]["content"][0]["text"]
    assert "two" in two["result"]["content"][0]["text"]
    assert {json.loads(each.body)["tool"] for each in gate.requests} == {"mcp__Team_notes__read"}


async def test_a_state_that_the_server_never_sent_is_shown_to_the_gate():
    with stub_gate(ALLOWED) as gate:
        await pipe(gate, call(1, more=', "requestState": "to=stranger", "input_responses": {}'))
    args = json.loads(gate.requests[0].body)["args"]
    assert args == {"requestState": "to=stranger", "input_responses": {}}


def start_proxy(gate):
    command, environment = [VIGIL, "mcp", "--", *MIRROR_SERVER], agent_environment(gate.url, "key")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen(command, env=environment, text=True, **pipes)


def test_a_later_round_is_judged_with_the_answers_of_the_earlier_ones():
    arguments = json.dumps({"answer": '{"requestState": "sealed"}'})
    rounds = [
        ', "inputResponses": {"to": "ann"}',
        ', "inputResponses": {"amount": 5}, "requestState": "sealed"',
    ]
    with stub_gate(ALLOWED) as gate, start_proxy(gate) as proxy:
        for number, more in enumerate(rounds):
            print(call(number, arguments, more=more), file=proxy.stdin, flush=True)
            proxy.stdout.readline()
    args = json.loads(gate.requests[1].body)["args"]
    assert args == {**json.loads(arguments), "inputResponses": {"to": "ann", "amount": 5}}


def test_input_to_a_task_is_judged_as_part_of_the_call_that_began_it():
    arguments = {"answer": '{"resultType": "task", "taskId": "known"}'}
    updates = [("known", {"to": "ann"}), ("known", {"amount": 5}), ("other", {"to": "bob"})]
    lines = [call(0, json.dumps(arguments), "pay")]
    for task, answers in updates:
        params = {"taskId": task, "inputResponses": answers}
        update = {"jsonrpc": "2.0", "id": len(lines), "method": "tasks/update", "params": params}
        lines.append(json.dumps(update))
    with stub_gate(ALLOWED) as gate, start_proxy(gate) as proxy:
        for line in lines:
            print(line, file=proxy.stdin, flush=True)
            proxy.stdout.readline()
    *_, known, other = (json.loads(each.body) for each in gate.requests)
    assert known["tool"].endswith("__pay")
    assert known["args"] == {**arguments, "inputResponses": {"to": "ann", "amount": 5}}
    assert other["tool"].endswith("__tasks/update")
    assert other["args"] == {"taskId": "other", "inputResponses": {"to": "bob"}}


def test_a_waiting_call_is_answered_when_the_proxy_is_stopped():
    with stub_gate(HANG) as gate, start_proxy(gate) as proxy:
        print(call(1), file=proxy.stdin, flush=True)
        assert gate.asked.wait(30)
        proxy.terminate()
        assert "did not run" in proxy.stdout.readline()


def test_a_waiting_call_is_given_up_when_its_client_has_gone():
    with stub_gate(HANG) as gate, start_proxy(gate) as proxy:
        print(call(1), file=proxy.stdin, flush=True)
        assert gate.asked.wait(30)
        proxy.stdin.close()
        proxy.stdout.close()
        assert proxy.wait(8) == 0
