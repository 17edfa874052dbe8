import html
import re
import socket
from urllib.parse import quote, urlsplit

import pytest

from tests.server.console.scene import EMPTY_PAGES, build_scene
from tests.server.console.visitor import hold, words

one_engine = pytest.mark.one_engine


def links(reply):
    return set(map(html.unescape, re.findall(r'href="(/[^"]*)"', reply.body.decode())))


def test_every_link_leads_to_a_page(vigil, receiver, admin):
    found = set().union(*(links(admin.get(path)) for path in build_scene(vigil, receiver).values()))
    assert len(found) > 60
    for path in found:
        assert admin.get(path).status == 200, path


@one_engine
def test_only_an_admin_is_offered_changes_to_agents_and_webhooks(vigil, receiver, visitor_with):
    pages, reviewer = build_scene(vigil, receiver), visitor_with("review")
    for name in ["agent", "webhook", "delivery"]:
        assert reviewer.get(pages[name]).body.count(b"<form") == 1  # signing out


@one_engine
def test_empty_pages_say_what_to_do(admin):
    for name, advice in {
        "queue": "vigil keys create",
        "actions": "vigil keys create",
        "agents": "vigil keys create",
        "webhooks": "New webhook",
        "policy": "vigil policy push",
    }.items():
        assert advice in admin.read(EMPTY_PAGES[name])


@pytest.mark.parametrize("agent_id", ["..", "a/b?c=d&e#f %41+"])
def test_an_agent_with_any_id_is_collapsed_and_restored(vigil, admin, agent_id):
    hold(vigil, agent_id=agent_id)
    [path] = [link for link in links(admin.get("/console/agents")) if "id=" in link]
    assert "1 waiting for review" in admin.read(path)
    admin.submit(path.replace("?", "/collapse?"), note="Looks wrong")
    assert vigil.items("/agents")[0]["state"] == "collapsed"
    assert "Restored" in words(admin.submit(path.replace("?", "/restore?")))
    assert vigil.items("/agents")[0]["state"] == "active"


@one_engine
def test_the_chart_follows_the_score_as_it_recovers(vigil, admin):
    admin.submit(f"{hold(vigil)}/review", outcome="rejected")
    vigil.advance("48h")
    page = admin.get("/console/agent?id=assistant").body.decode()
    points = re.search(r'points="([^"]+)"', page)[1].split()
    scores = [100 - float(point.split(",")[1]) for point in points]
    assert (scores[0], min(scores), scores[-1]) == (100, 75, 94)
    assert scores[len(scores) // 2] in (87, 88)  # one half-life on


def test_an_earlier_policy_can_be_read(vigil, admin):
    old = vigil.put("/policy", "default: pass # the first")["policy_digest"]
    vigil.put("/policy", "default: deny # the second")
    assert "Policy default current" in admin.read("/console/policy")
    text = admin.read(f"/console/policy?digest={old}")
    assert "default replaced" in text and "# the first" in text and "# the second" not in text


def test_pages_of_a_list_neither_skip_nor_repeat_and_keep_the_filter(vigil, admin):
    hold(vigil, agent_id="other")
    wanted = {hold(vigil, {"number": number}) for number in range(5)}
    seen, following = [], ["/console/actions?agent_id=assistant&limit=2"]
    while following:
        page = admin.get(html.unescape(following[0])).body.decode()
        seen += re.findall(r'class="lead" href="([^"]+)"', page)
        following = re.findall(r'rel="next" href="([^"]+)"', page)
    assert sorted(seen) == sorted(wanted)


def test_bad_input_gets_a_page_that_says_so(vigil, admin):
    path = hold(vigil)
    for address, status in {
        "/console/nothing": 404,
        f"/console/actions/{'9' * 18}": 404,
        f"/console/ledger/{'9' * 30}": 404,
        "/console/deliveries/%00": 404,
        "/console/static/..%2Fvisit.py": 404,
        "/console/agent": 422,
        "/console/agent?id=%00": 422,
        "/console/actions?cursor=x": 422,
        f"/console/policy?digest={quote('é')}": 404,
        f"{path}?utm_source=chat": 200,
    }.items():
        reply = admin.get(address)
        assert (reply.status, reply.headers.get_content_type()) == (status, "text/html"), address
    for body, status in [(b"\xff", 422), (b"a=1&" * 1000, 422), (b"a" * (2**21 + 1), 413)]:
        assert admin.request("POST", f"{path}/review", body).status == status


@one_engine
def test_a_malformed_request_is_no_server_error(vigil):
    for start, status in {
        b"GET /console/deliveries/%ff?%ff=%ed%a0%80 HTTP/1.0": 303,
        b"POST /console/deliveries/%ff/retry?%ff=%ff HTTP/1.0": 303,
        b"GET /console HTTP/1.0\r\nCookie: vigil_session=\xff": 303,
        b"POST /console/sign-in HTTP/1.0\r\nOrigin: http://without-a-host-header": 403,
    }.items():
        with socket.create_connection(("127.0.0.1", urlsplit(vigil.url).port)) as connection:
            connection.sendall(start + b"\r\n\r\n")
            with connection.makefile("rb") as reply:
                assert int(reply.readline().split()[1]) == status, start


@one_engine
def test_the_server_s_bare_address_leads_to_the_console(admin):
    assert {admin.get(path).headers["Location"] for path in ["/", "/console/"]} == {"/console"}
