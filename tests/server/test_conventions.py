import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vigil.errors import Invalid
from vigil.jsontext import MAX_NESTING, parse

EVENT = '{"event":"gate.alert","data":{"agent_id":"a","extra":%s}}'


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("event=gate.alert", 400, "JSON"),
        (EVENT % "NaN", 400, "JSON"),
        (EVENT % '"\\ud800"', 400, "JSON"),
        ((EVENT % '"é"').encode("latin-1"), 400, "UTF-8"),
        (EVENT % ("9" * 5000), 422, "number"),
        (EVENT % "1e99999999999999999999", 422, "number"),
        (EVENT % ("[" * 63 + "]" * 63), 422, "nested"),
        ("[" * 1_000_000, 422, "nested"),
        ('{"event":"gate.alert","data":{"agent_id":"a"},"date":1}', 422, "date"),
        (" " * (2 * 2**20 + 1), 413, "2 MiB"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_bad_input_gets_an_error_that_names_the_cause(vigil, body, status, cause):
    reply = vigil.request("POST", "/events", body)

    assert reply.status == status and cause in reply.message
    assert set(reply.json["error"]) == {"code", "message"}


def test_a_body_is_json_whatever_its_content_type_or_byte_order_mark(vigil):
    body = b"\xef\xbb\xbf" + (EVENT % ("[" * 62 + "]" * 62)).encode() + b"\r\n"
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    assert vigil.request("POST", "/events", body, form).status == 202


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/actions/abc", 404),
        (f"/actions/{10**30}", 404),
        ("/agents/%00", 404),
        ("/agents/%ff", 404),
        ("/events?limit=1001", 422),
        ("/events?cursor=x", 422),
        ("/events?limt=5", 422),
        ("/events?limit=1&limit=2", 422),
        ("/actions?agent_id=%00", 422),
        ("/actions/1/review", 405),
    ],
)
def test_a_bad_path_or_query_gets_a_json_error(vigil, path, status):
    reply = vigil.request("GET", path)

    assert reply.status == status and reply.message


def test_pages_run_newest_first_without_gaps_or_repeats(vigil):
    published = vigil.post("/events", [json.loads(EVENT % n) for n in range(57)])

    assert len(vigil.get("/events")["items"]) == 50
    assert [one["event_id"] for one in vigil.items("/events?limit=19")] == [
        one["event_id"] for one in reversed(published)
    ]


def test_a_page_of_large_items_ends_early_and_the_list_goes_on(vigil):
    for _ in range(20):
        vigil.publish(extra="x" * 250_000)

    assert len(vigil.get("/events")["items"]) == 16
    assert len(vigil.items("/events")) == 20


tricky_text = st.text('[]{}":\\u03a,', max_size=8)
values = st.recursive(
    st.none() | st.integers() | tricky_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky_text, inner, max_size=3),
    max_leaves=10,
)


def depth(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


@given(values, st.integers(58, 66))
def test_nesting_is_measured_exactly_whatever_the_strings_hold(value, wrappings):
    for _ in range(wrappings):
        value = [{}, value]
    text = json.dumps(value).encode()

    if depth(value) <= MAX_NESTING:
        assert parse(text) == value
    else:
        with pytest.raises(Invalid, match="nested"):
            parse(text)


@given(tricky_text, values, values)
def test_a_repeated_key_is_found_however_it_is_spelt(key, first, second):
    escaped = json.dumps(key).replace(":", "\\u003a")
    text = f"{{{json.dumps(key)}:{json.dumps(first)},{escaped}:{json.dumps(second)}}}"

    with pytest.raises(Invalid, match="twice"):
        parse(text.encode())


def test_a_load_balancer_may_check_health_with_head(vigil):
    assert vigil.request("HEAD", "/healthz").status == 200
