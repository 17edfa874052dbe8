"""A server that asks for patience slows a benchmark down, and does not end it."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from benchmarks.harness.api import connect
from benchmarks.harness.load import Request, connections


@pytest.fixture
async def busy_url():
    refusals = [web.Response(status=429, headers={"Retry-After": "45"}) for _ in range(2)]

    async def answer(request):
        return refusals.pop() if refusals else web.json_response("taken")

    async with RawTestServer(answer) as server:
        yield str(server.make_url(""))


async def test_the_load_generator_sends_again_after_a_429(busy_url):
    async with connections([busy_url], 1) as [connection]:
        assert await connection.submit(bytes(Request("POST", "/", "key"))) == (200, b'"taken"')


async def test_a_set_up_call_waits_as_long_as_it_is_told(busy_url, monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    async with connect(busy_url, "key") as api:
        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", note)
            assert await api.call("POST", "/") == "taken"
    assert waits == [45, 45]
