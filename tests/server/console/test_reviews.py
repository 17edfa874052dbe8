import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from tests.server.console.visitor import Visitor, action_at, hold, page_of, words
from tests.support.waiting import eventually
from vigil.server.console.values import lay_out

one_engine = pytest.mark.one_engine


def hold_text(vigil, args):
    return page_of(vigil.agent().post("/actions", f'{{"tool": "run", "args": {args}}}'))


def rows(reply):
    """(path, value, kind) as the page has them."""
    cells = re.findall(
        r'<dt><bdi>(.*?)</bdi>.*?"value"><bdi class="\w+">(.*?)</bdi>.*?"kind">(.*?)<',
        reply.body.decode(),
        re.DOTALL,
    )
    return [tuple(map(html.unescape, row)) for row in cells]


def test_a_hold_s_page_has_what_a_reviewer_needs(vigil, visitor_with):
    rule = {"id": "large", "when": "args.amount > 100", "then": "hold", "reason": "A large sum."}
    vigil.put("/policy", {"default": "pass", "rules": [rule]})
    hold(vigil, {"amount": 1}, tool="earlier_call")
    hold(vigil, {"amount": 1}, tool="others_call", agent_id="other")
    path = hold(vigil, {"amount": 500}, context={"prompt": "Pay the rent"})
    hold(vigil, {"amount": 1}, tool="later_call")
    vigil.advance("19m30s")
    text = visitor_with("review").read(path)
    for wanted in ["Pay the rent", "A large sum.", rule["when"], "earlier_call", "40 min left"]:
        assert wanted in text
    assert "others_call" not in text and "later_call" not in text


def test_a_verdict_is_recorded_under_the_key_s_name(vigil, visitor_with):
    path, other = hold(vigil), hold(vigil, {"amount": 6})
    reviewer = visitor_with("review", name="on-call")
    reply = reviewer.submit(f"{path}/review", outcome="rejected", note="Two\r\nlines")
    action = action_at(vigil, path)
    assert (action["review"], action["reviewer"]) == ("rejected", "on-call")
    assert action["note"] == "Two\nlines"
    assert f'href="{other}">Next hold' in reply.body.decode()
    assert f'href="{path}"' not in reviewer.get("/console").body.decode()


def test_whoever_escalated_cannot_decide(vigil, visitor_with):
    path, reviewer = hold(vigil), visitor_with("review")
    assert "someone else must decide" in words(
        reviewer.submit(f"{path}/review", outcome="escalated")
    )
    assert reviewer.submit(f"{path}/review", outcome="released").status == 403


def test_a_reader_sees_no_context(vigil, visitor_with):
    path = hold(vigil, context={"prompt": "private"})
    assert "private" not in visitor_with("read").read(path)


def test_another_org_s_hold_is_not_found(vigil):
    path = hold(vigil)
    outsider = Visitor(vigil.url).sign_in(vigil.new_org("other").key)
    assert {outsider.get(path + end).status for end in ["", "/state", "/json"]} == {404}
    assert outsider.submit(f"{path}/review", outcome="released").status == 404
    assert action_at(vigil, path)["review"] == "pending"


@one_engine
def test_a_refused_note_is_not_lost(vigil, admin):
    reply = admin.submit(f"{hold(vigil)}/review", outcome="released", note="n" * 2001)
    assert reply.status == 422 and "n" * 2001 in words(reply)


@one_engine
def test_erased_arguments_are_called_so(start_vigil):
    vigil = start_vigil(keep_args=1)
    vigil.put("/policy", {"default": "pass"})
    path = hold(vigil)
    vigil.advance("1s")
    vigil.restart()
    eventually(lambda: action_at(vigil, path)["args"] is None)
    assert "They were erased" in Visitor(vigil.url).sign_in(vigil.key).read(path)


@one_engine
def test_values_are_exact_and_typed(vigil, admin):
    args = """{"a": 9007199254740993, "b": "9007199254740993", "c": 0.10000000000000000001,
        "d": null, "e": "null", "f": {"g": [true, {}]}, "f.g": [], "h": " ", "i": "p\\u0430y"}"""
    assert rows(admin.get(hold_text(vigil, args))) == [
        ("a", "9007199254740993", "number"),
        ("b", "9007199254740993", "text"),
        ("c", "0.10000000000000000001", "number"),
        ("d", "null", "null"),
        ("e", "null", "text"),
        ("f.g[0]", "true", "boolean"),
        ("f.g[1]", "{}", "empty object"),
        ('["f.g"]', "[]", "empty list"),
        ("h", " ", "text"),
        ("i", "p\u0430y", "text, not ASCII"),
    ]


def test_the_reviewer_sees_what_will_run(vigil, admin):
    args = {"path\u200b": "report\u202efdp.exe", "run": "ls\rrm -rf\x00", "spelt": "⟨U+202E⟩"}
    names = {"agent_id": "bot\u2066", "tool": "read\u00ad"}
    path = hold(vigil, args, context={"prompt": "hello\U000e0041"}, **names)
    assert [row[:2] for row in rows(admin.get(path))] == [
        ('["path<mark>⟨U+200B⟩</mark>"]', "report<mark>⟨U+202E⟩</mark>fdp.exe"),
        ("run", "ls<mark>⟨U+000D⟩</mark>rm -rf<mark>⟨U+0000⟩</mark>"),
        ("spelt", "⟨U+202E⟩"),
        ("prompt", "hello<mark>⟨U+E0041⟩</mark>"),
    ]
    assert "invisible characters" in admin.read(path)
    for address in [path, f"{path}/json", "/console", "/console/agents"]:
        assert not set(admin.get(address).body.decode()) & set("\u200b\u202e\u2066\u00ad\U000e0041")


@one_engine
@pytest.mark.parametrize(
    ("padding", "told"),
    [
        ("x" * 2_000_000, "more characters are not shown"),
        ([0] * 600_000, "a has more values"),
        ({"k" * 1_000_000: [0] * 1000}, "name shortened"),
        (json.loads("[" * 60 + "0," * 500_000 + "0" + "]" * 60), "a has more values"),
    ],
    ids=["text", "list", "key", "deep"],
)
def test_a_huge_argument_hides_no_other_and_says_that_it_is_cut(vigil, admin, padding, told):
    args = {"a": padding, "to": "stranger"}
    path = hold(vigil, args)
    reply = admin.get(path)
    assert rows(reply)[0] == ("to", "stranger", "text")
    assert told in words(reply) and "Too large to show whole" in words(reply)
    assert len(reply.body) < 300_000
    whole = admin.get(f"{path}/json")
    assert whole.json["args"] == args and len(whole.body) < 3_000_000


@one_engine
def test_arguments_that_are_left_out_are_counted(vigil, admin):
    assert "700 more are not shown" in admin.read(hold(vigil, {f"a{n}": n for n in range(1000)}))


@one_engine
def test_huge_holds_do_not_push_others_off_the_queue(vigil, admin):
    hold(vigil, tool="the_small_one")
    for letter in "abc":
        hold(vigil, {"text": letter * 2_000_000})
    assert "the_small_one" in admin.read("/console")


keys = st.text('ab.[]"0 ', max_size=3)
objects = st.dictionaries(
    keys,
    st.recursive(
        st.none() | st.booleans() | st.integers(-1, 1) | st.sampled_from(["", "1", "null", "[]"]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    ),
    max_size=4,
)


@given(objects)
def test_the_rows_are_enough_to_rebuild_the_arguments(args):
    rebuilt = {}
    for row in lay_out(Raw(json.dumps(args).encode())).rows:
        steps = [
            name or json.loads(quoted)
            for name, quoted in re.findall(r'\.?(\w+)|\[(\d+|"(?:\\.|[^"\\])*")\]', row.path)
        ]
        place = rebuilt
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if following is None:
                inner = row.text if row.kind == "text" else json.loads(row.text)
            else:
                inner = [] if isinstance(following, int) else {}
            if isinstance(place, list):
                place += [inner][: step + 1 - len(place)]
            else:
                place.setdefault(step, inner)
            place = place[step]
    assert json.dumps(rebuilt, sort_keys=True) == json.dumps(args, sort_keys=True)
