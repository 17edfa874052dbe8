"""The benchmark's figures are only as good as its receiver's refusal to count the wrong thing."""

import aiohttp
import pytest

from benchmarks.harness import signatures
from benchmarks.harness.events import BLANK, Numbered
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.receiver import receive
from vigil import sign

SECRET = "whsec_example"
BODIES = Numbered(b'{"share": "5%", "trace": "' + BLANK + b'"}')


@pytest.fixture
async def receiver():
    async with receive() as receiver:
        for index in (0, 1):
            receiver.expect(index, signatures.vigil(SECRET))
        yield receiver


async def deliver(url, body, secret=SECRET):
    headers = {"X-VIGIL-Signature": sign(secret, body)}
    async with aiohttp.request("POST", url, data=body, headers=headers) as reply:
        return reply.status


async def test_an_event_counts_once_for_each_webhook(receiver):
    serial, body = BODIES.next()
    for index in (0, 0, 1):
        assert await deliver(receiver.url(index), body) == 200
    assert list(receiver.arrivals) == [(b"/hook/0", serial), (b"/hook/1", serial)]
    assert receiver.repeats == 1


async def test_a_wrong_signature_voids_the_run(receiver):
    assert await deliver(receiver.url(0), BODIES.next()[1], "whsec_other") == 401
    assert not receiver.arrivals
    with pytest.raises(BenchmarkError, match="wrong signature"):
        await receiver.wait_for(0)


async def test_a_lost_delivery_voids_the_run(receiver):
    await deliver(receiver.url(0), BODIES.next()[1])
    with pytest.raises(BenchmarkError, match="only 1 of 2"):
        await receiver.wait_for(2, silence=0.01)
