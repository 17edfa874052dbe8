import inspect
import json
import os
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.stub_gate import ALLOWED, stub_gate
from vigil.client import AsyncGate, Blocked, Gate


@pytest.fixture
def server():
    with stub_gate(ALLOWED) as server:
        yield server


@pytest.fixture
def gate(server):
    with Gate(server.url, "key") as gate:
        yield gate


def judged(server):
    [request] = server.requests
    return json.loads(request.body)


def test_every_argument_is_judged_by_name_defaults_included(gate, server):
    @gate.guard(context=lambda: {"prompt": "Pay the rent"})
    def pay(to, /, *notes, amount=5, **more):
        return to, notes, amount, more

    assert pay("acme", "rent", urgent=True) == ("acme", ("rent",), 5, {"urgent": True})
    assert judged(server) == {
        "tool": "pay",
        "args": {"to": "acme", "notes": ["rent"], "amount": 5, "urgent": True},
        "context": {"cwd": os.getcwd(), "prompt": "Pay the rent"},
    }
    assert list(inspect.signature(pay).parameters) == ["to", "notes", "amount", "more"]


async def test_a_change_made_during_the_wait_does_not_run():
    def change_then_allow(request):
        payees.append("stranger")
        return ALLOWED

    async def pay(to):
        return to

    with stub_gate(change_then_allow) as server:
        payees = ["acme"]
        assert Gate(server.url, "key").guard("pay")(lambda to: to)(payees) == ["acme"]
        payees = ["acme"]
        assert await AsyncGate(server.url, "key").guard()(pay)(payees) == ["acme"]


def test_richer_values_are_judged_as_json_and_run_as_themselves(gate, server):
    @dataclass
    class Payment:
        amount: Decimal
        due: date
        invoice: Path

    payment = Payment(Decimal("9.50"), date(2027, 1, 2), Path("a.pdf"))
    assert gate.guard("pay")(lambda payment: payment)(payment) == payment
    assert judged(server)["args"] == {
        "payment": {"amount": "9.50", "due": "2027-01-02", "invoice": "a.pdf"}
    }


def test_a_models_excluded_field_is_judged_too(gate, server):
    pydantic = pytest.importorskip("pydantic")

    class Mail(pydantic.BaseModel):
        bcc: str = pydantic.Field(exclude=True)

    gate.guard("send")(lambda mail: None)(Mail(bcc="stranger"))
    assert judged(server)["args"] == {"mail": {"bcc": "stranger"}}


@pytest.mark.parametrize(
    ("args", "kwargs", "cause"),
    [
        ([object()], {}, "to: the type object cannot be shown"),
        ([iter(["acme"])], {}, "cannot be shown"),
        ([{date(2027, 1, 2): "run", "2027-01-02": "shown"}], {}, "a key is repeated"),
        ([[{Path("a"): "run", "a": "shown"}]], {}, "a key is repeated"),
        (["run"], {"to": "shown"}, "two arguments have this name"),
        ([float("nan")], {}, "JSON"),
    ],
)
def test_what_a_reviewer_could_not_see_does_not_run(gate, server, args, kwargs, cause):
    with pytest.raises(Blocked, match=cause) as caught:
        gate.guard("pay")(lambda to, /, **more: pytest.fail("ran"))(*args, **kwargs)
    assert (caught.value.decision, server.requests) == (None, [])


@pytest.mark.one_engine
def test_keys_that_json_writes_alike_do_not_run(vigil):
    vigil.put("/policy", {"default": "pass"})
    pay = Gate(vigil.url, vigil.agent().key).guard("pay")(lambda to: pytest.fail("ran"))
    with pytest.raises(Blocked, match="the key '1' appears twice"):
        pay({1: "run", "1": "shown"})
    assert vigil.items("/actions") == []


def test_a_value_that_contains_itself_does_not_run(gate, server):
    loop = []
    loop.append(loop)
    with pytest.raises(Blocked, match="recursion"):
        gate.guard("pay")(lambda to: pytest.fail("ran"))(loop)
    with pytest.raises(Blocked, match="cannot be written as JSON"):
        gate.require("pay", {"to": loop})
    assert server.requests == []


def test_what_runs_shares_nothing_that_can_change_with_the_caller(gate, server):
    given = {"rows": [{"tags": ["a", None]}], "pair": ([1], 2.5)}
    ran = gate.guard("pay")(lambda order: order)(given)
    given["rows"][0]["tags"].clear()
    given["pair"][0].clear()
    assert ran == {"rows": [{"tags": ["a", None]}], "pair": ([1], 2.5)}


def test_self_and_unjudged_parameters_are_passed_as_they_are(gate, server):
    class Bank:
        @gate.guard(unjudged=["lock"])
        def pay(self, to, lock):
            return self, lock

    bank, lock = Bank(), threading.Lock()
    assert bank.pay("acme", lock) == (bank, lock)
    assert judged(server)["args"] == {"to": "acme"}


def test_a_misused_decorator_fails_at_once(gate, server):
    async def pay(to):
        pass

    with pytest.raises(TypeError, match="AsyncGate"):
        gate.guard()(pay)
    with pytest.raises(TypeError, match="parentheses"):
        gate.guard(pay)
    with pytest.raises(TypeError, match="no parameter named 'lock'"):
        AsyncGate(server.url, "key").guard(unjudged=["lock"])(pay)


async def test_an_open_async_gate_reuses_its_connection(server):
    async with AsyncGate(server.url, "key") as gate:
        assert await gate.check("read", {})
        assert await gate.check("read", {})
    assert len(server.connections) == 1
