"""`If-Match` and `If-None-Match` on a change (RFC 9110, section 13), where the tag is a digest."""

import re

from aiohttp import web

from vigil.errors import PreconditionFailed

# A digest without its quotes is taken too, since the API's replies give it that way.
_MEMBER = re.compile(r'(?:W/)?"[^"]*"|[^\s,]+')


class Preconditions:
    def __init__(self, request: web.Request) -> None:
        self._match = _members(request, "If-Match")
        self._none_match = _members(request, "If-None-Match")

    def check(self, digest: str | None, is_stored: bool) -> None:
        """`*` matches only a stored policy. A weak tag never satisfies `If-Match`."""
        strong = {digest, f'"{digest}"'} if digest else set()
        if is_stored:
            strong.add("*")
        found = f"the policy in force is {digest}" if is_stored else "no such policy is in force"
        if self._match is not None and self._match.isdisjoint(strong):
            raise PreconditionFailed(f"If-Match: {found}, so nothing was changed")
        if digest and self._none_match and self._none_match & {*strong, f'W/"{digest}"'}:
            raise PreconditionFailed(f"If-None-Match: {found}, so nothing was changed")


def _members(request: web.Request, header: str) -> set[str] | None:
    """An empty header is an empty list, which matches nothing, so an unset variable is caught."""
    lines = request.headers.getall(header, ())
    return {member for line in lines for member in _MEMBER.findall(line)} if lines else None
