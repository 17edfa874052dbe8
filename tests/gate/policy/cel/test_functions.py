import pytest

from vigil.gate.policy.cel.functions import host, links, mentions, normpath, within
from vigil.gate.policy.cel.values import Unjudgeable


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("HTTPS://Good.Example.:8443/a?b#c", "good.example"),
        ("https://good.example:pw@bad.example/", "bad.example"),
        ("https://bad.example#@good.example", "bad.example"),
        ("//good.example/@someone", "good.example"),
        ("localhost:8080", "localhost"),
        ("Finance+x@Good.Example", "good.example"),
        ("mailto:finance@good.example", "good.example"),
        ("http://[::ffff:192.0.2.1]/", "192.0.2.1"),
    ],
)
def test_host(address, expected):
    assert host(address) == expected


@pytest.mark.parametrize(
    "address",
    [
        "https://bad.example\\@good.example/",
        "https://good.example\t.bad.example/",
        "https://g\u043eod.example/",
        "https://good%2eexample/",
        "https:/bad.example",
        "a@bad.example, b@good.example",
        "a@bad.example@good.example",
        "good.example/a@bad.example",
        "mailto:a@good.example?cc=b@bad.example",
        "a%bad.example@good.example",
        "http://0xc0000201/",
        "file:///notes",
        "",
        5,
    ],
)
def test_host_fails_where_programs_could_disagree(address):
    with pytest.raises((Unjudgeable, ValueError)):
        host(address)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["/repo/../.bashrc"], "/.bashrc"),
        (["//etc//./passwd"], "/etc/passwd"),
        (["../x", "/repo/src"], "/repo/x"),
        (["~/../x", "/repo"], "~/../x"),
        (["c:\\repo\\..\\x"], "C:/x"),
    ],
)
def test_normpath(arguments, expected):
    assert normpath(*arguments) == expected


@pytest.mark.parametrize("path", ["/repo2/a", "/repo/../a", "../a", "~/a", "/"])
def test_within_is_not_fooled(path):
    assert within("src/../a", "/repo/")
    assert within("/repo", "/repo")
    assert not within(path, "/repo")


@pytest.mark.parametrize("part", ["bob@a.co", "ob@a.com", "a.com", "", " ", "site.example"])
def test_a_mention_is_whole(part):
    text = "Mail Bob@a.com. See https://www.site.example/page."
    assert mentions(text, "bob@a.com")
    assert mentions(text, "www.site.example")
    assert not mentions(text, part)


def test_links_are_found_at_any_depth():
    value = {"a": ["[x](https://www.a.example/p), www.b.example."], "b": "c.example/q notes.txt"}
    assert links(value) == ["https://www.a.example/p", "www.b.example", "c.example/q"]
