"""Sends every row of the table as every kind of principal."""

import re

import pytest

from tests.server.access.table import (
    EVERYONE,
    MAY_LEARN,
    NO_CONSOLE,
    OTHER,
    SIGNED_IN,
    TABLE,
    UNKNOWN,
)
from tests.server.access.world import World
from tests.server.sso.mock_provider import MockProvider
from tests.server.sso.signing_in import SingleSignOn
from vigil.server.console import console_views
from vigil.server.routes import api_routes
from vigil.times import Clock


@pytest.fixture
def world(start_vigil, receiver):
    with MockProvider(Clock()) as provider:
        yield World(SingleSignOn(start_vigil, provider), receiver)


def test_every_route_and_page_has_a_row():
    served = {f"{each.method} {each.path}" for each in [*api_routes(), *console_views()]}

    def serving(row):
        """A fixed path, such as /keys/self, comes before one with a parameter."""
        request = row.request.partition("?")[0]
        matches = [one for one in served if re.fullmatch(re.sub(r"\{.*\}", "[^/]+", one), request)]
        return min(matches, key=lambda one: "{" in one)

    assert set(map(serving, TABLE)) == served


def test_each_principal_gets_what_its_row_says(world, engine):
    assert set(world.browsers) == EVERYONE
    # The engine matters only where SQL decides what someone may see, so PostgreSQL takes a few.
    names = EVERYONE if engine == "sqlite" else {"signed-in-member", "member", "admin"} | OTHER
    faults = []
    for row in TABLE:
        address = None
        for name in sorted(names):
            # A refusal changes nothing, so the next principal can be sent to the same new object.
            address = address or row.request.format_map(world)
            reply, body = send(world, name, address, row.body)
            if fault := status_fault(row, name, reply) or content_fault(
                row, name, reply, f"{address} {body}"
            ):
                faults.append(f"{row.request} as {name}: {fault}")
            if status_of(reply) == 200:
                address = None
    assert not faults, "\n".join(faults)


def send(world, name, address, body):
    """Someone who signed in has only a cookie, which must not open the API."""
    method, path = address.split()
    world.callers_key = (name in world.keys and world.keys[name].key) or ""
    if body:
        body = {
            field: value.format_map(world) if isinstance(value, str) else value
            for field, value in body.items()
        }
    browser = world.browsers[name]
    if not path.startswith("/console"):
        return world.keys.get(name, browser).request(method, path, body), body
    if method == "GET":
        return browser.get(path), body
    return browser.post(path, csrf=world.csrf(name), **(body or {})), body


def status_of(reply):
    if reply.headers.get("Location", "").startswith("/console/sign-in?next="):
        return 401
    return 200 if reply.status < 400 else reply.status


def status_fault(row, name, reply):
    path = row.request.split()[1]
    if path.startswith("/console") and path != "/console/sign-in":
        known = name not in NO_CONSOLE and "state=wrong" not in path
    else:
        known = name not in SIGNED_IN
    if row.allowed == EVERYONE:
        expected = 200
    elif name in UNKNOWN or not known:
        expected = 401
    else:
        expected = 404 if name in row.not_found else 200 if name in row.allowed else 403
    if status_of(reply) != expected:
        return f"{status_of(reply)} in place of {expected}: {reply.body[:200]}"
    return None


def content_fault(row, name, reply, sent):
    text = reply.body.decode()
    permitted = {mark for mark, who in MAY_LEARN.items() if name in who - OTHER}
    if name in row.hides[0]:
        permitted -= set(row.hides[1].split())
    shown = {mark for mark in MAY_LEARN if re.search(rf"\b{mark}\b", text)}
    if leaked := shown - permitted - set(re.findall(r"\w+", sent)):
        return f"it shows {leaked}"
    expected = permitted & set(row.shows.split()) if status_of(reply) == 200 else set()
    if missing := expected - shown:
        return f"it lacks {missing}"
    if row.counts and (counted := sum(map(int, re.findall(row.counts, text)))) != len(expected):
        return f"it counts {counted} in place of {len(expected)}"
    return None
