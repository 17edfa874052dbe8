"""The functions that rules can call. To add one, write it here and list it in `FUNCTIONS`.

It gets and returns plain values, and raises `Unjudgeable` on input that it cannot be sure about.
"""

import posixpath
import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from vigil.gate.policy.cel import conversions
from vigil.gate.policy.cel.calendar import GETTERS
from vigil.gate.policy.cel.values import Unjudgeable

_DRIVE = re.compile(r"[A-Za-z]:(?=[/\\])")
_SCHEME = re.compile(r"(?:[a-z][a-z0-9+.-]*:)?//")
_AUTHORITY = re.compile(
    r"(?:[a-z0-9._~%!$&'*+=:-]*+@)?"
    r"(?:(?P<name>[a-z0-9_-]++(?:\.[a-z0-9_-]++)*+)\.?|\[(?P<ipv6>[0-9a-f:.]++)\])"
    r"(?::[0-9]*+)?(?P<rest>[/?#][!-~\xa1-\U0010ffff ]*+)?"
)
_NUMERIC_LABEL = re.compile(r"[0-9]+|0x[0-9a-f]*")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
_WORD = re.compile(r"[^\s<>\"'`()\[\]{},;|*]+")
_LINK_START = re.compile(r"(?<![a-z0-9+])(?:[a-z][a-z0-9+]{1,15}://|www\.)", re.IGNORECASE)
_LINK_END = re.compile(r"[\s<>\"`]|\Z")
_BARE_LINK = re.compile(r"(?:[\w-]++\.)++[^\W\d_]{2,}+(?::[0-9]++)?[/?]")
_JOINED_BEFORE = re.compile(r"(?:[\w@/\u0300-\u036f]|\w[.+:-])\Z")
_JOINED_AFTER = re.compile(r"[\w@\u0300-\u036f]|[.+:-]\w")  # An accent is part of its word.
_NESTED_SCHEME = re.compile(r"[a-z]://\Z")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Unjudgeable
    return value


def lower(text: object) -> str:
    return _text(text).lower()


def normpath(path: object, base: object = "") -> str:
    """Resolves `.`, `..` and repeated slashes as text; a relative path starts from `base`."""
    path, base = _text(path), _text(base)
    if "\0" in path + base:  # The operating system would cut the path off there.
        raise Unjudgeable
    if not path.startswith("~") and not _DRIVE.match(path):
        path = posixpath.join(base, path)
    # `..` cannot leave a drive, and it stays unresolved after `~`, whose parent is unknown.
    if drive := _DRIVE.match(path):
        return drive[0].upper() + normpath(path[2:].replace("\\", "/"))
    if path.startswith("~"):
        home, _, rest = path.partition("/")
        rest = posixpath.normpath(rest.lstrip("/"))
        return home if rest == "." else f"{home}/{rest}"
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path)


def within(path: object, folder: object) -> bool:
    """Whether the path, which may be relative to the folder, is the folder or lies under it."""
    if not folder:
        raise Unjudgeable
    root, target = normpath(folder), normpath(path, folder)
    if root == ".":
        return not target.startswith(("/", "~", "../")) and target != ".." and ":/" not in target
    below = target.removeprefix(root.rstrip("/") + "/")
    return target == root or (below != target and below.partition("/")[0] != "..")


def host(address: object) -> str:
    """The host of a URL, with or without a scheme, or the domain of one e-mail address.

    Fails wherever two programs could find different hosts in the same text.
    """
    text = _text(address).strip(" ").translate(_ASCII_LOWER)
    scheme = _SCHEME.match(text)
    found = _AUTHORITY.fullmatch(text, scheme.end() if scheme else 0)
    if not found:
        raise Unjudgeable
    if not scheme and "@" in text:
        user = text.removeprefix("mailto:").partition("@")[0]
        # a.example/x@b.example is a page on one host and a mailbox on the other. A second
        # address can hide in `?cc=`, and `%` or `!` can name a relay.
        if found["rest"] or set(user) & set("%!:"):
            raise Unjudgeable
    if found["ipv6"]:
        ipv6 = IPv6Address(found["ipv6"])
        return str(ipv6.ipv4_mapped or ipv6)
    name = found["name"]
    if not scheme and text.startswith(f"{name}:/"):  # `https:/x.example` is not the host https.
        raise Unjudgeable
    if _NUMERIC_LABEL.fullmatch(name.rpartition(".")[2]):
        return str(IPv4Address(name))  # This refuses 127.1, 0x7f000001 and 010.0.0.1.
    return name


def strings(value: object) -> list[str]:
    """Every string in a value, however deep, without the keys of maps."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    return [text for item in value for text in strings(item)] if isinstance(value, list) else []


def links(value: object) -> list[str]:
    """The web addresses in a value's strings: `scheme://…`, `www.…` and `name.tld/…`."""
    found = []
    for text in strings(value):
        starts = {start.start() for start in _LINK_START.finditer(text)}
        starts = {at for at in starts if not _NESTED_SCHEME.search(text, max(0, at - 4), at)}
        starts |= {word.start() for word in _WORD.finditer(text) if _BARE_LINK.match(word[0])}
        ordered = sorted(starts)
        for start, limit in zip(ordered, [*ordered[1:], len(text)], strict=False):
            end = _LINK_END.search(text, start, limit)
            found.append(text[start : end.start() if end else limit].rstrip(".,;:!?)]}'*(["))
    return found


def mentions(text: object, value: object) -> bool:
    """Whether the value stands whole in the text, in any case: not bob@a.co in bob@a.com."""
    text, value = (_text(each).translate(_ASCII_LOWER) for each in (text, value))
    if not value.strip():
        return False
    at = text.find(value)
    while at >= 0:
        start = max(0, at - 4)
        joined = _JOINED_BEFORE.search(text, start, at) and not _NESTED_SCHEME.search(
            text, start, at
        )
        if not joined and not _JOINED_AFTER.match(text, at + len(value)):
            return True
        at = text.find(value, at + len(value))
    return False


# Each name has its function and its numbers of arguments. A rule may write f(x, y) or x.f(y).
FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "double": (conversions.double, (1,)),
    "duration": (conversions.duration, (1,)),
    "host": (host, (1,)),
    "links": (links, (1,)),
    "lower": (lower, (1,)),
    "mentions": (mentions, (2,)),
    "normpath": (normpath, (1, 2)),
    "size": (len, (1,)),  # The library's own size() counts a string's bytes.
    "strings": (strings, (1,)),
    "timestamp": (conversions.timestamp, (1,)),
    "within": (within, (2,)),
    **{name: (getter, (1, 2)) for name, getter in GETTERS.items()},
}

# These look for one text in another, so the runtime also checks them for look-alikes.
TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": str.__contains__,
    "endsWith": str.endswith,
    "mentions": mentions,
    "startsWith": str.startswith,
    "within": within,
}
