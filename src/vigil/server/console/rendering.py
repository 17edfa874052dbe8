"""Fills templates. All text is escaped, and has its hidden characters named, unless `e` is used."""

import re
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

import msgspec
from markupsafe import Markup, escape

from vigil.server.console.assets import asset_address
from vigil.server.console.sessions import csrf_token
from vigil.server.console.values import hidden_in
from vigil.server.console.visit import Html, Visit, address
from vigil.times import DAY, HOUR, MINUTE, SECOND, to_instant
from vigil.visible import visible

if TYPE_CHECKING:
    from jinja2 import Environment

_PREVIEW_BYTES = 160
_INDENTED_BYTES = 32 * 1024
_SIGNS = {ord("\n"): '<i class="eol"></i>\n', ord("\t"): '<i class="tab">\t</i>'}
_RTL = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_RTL_WORDS = re.compile(f"{_RTL}+(?: {_RTL}+)*")


def render(visit: Visit, html: Html) -> bytes:
    """Blocks, so a thread runs it."""
    page = _environment().get_template(html.template)
    return page.render(
        html.values,
        key=visit.key if visit.session else None,
        csrf=csrf_token(visit.services, visit.session),
        has_provider=visit.services.provider is not None,
        notice=visit.notice,
        form=visit.form,
        query=visit.request.query,
        now=visit.services.clock.now(),
    ).encode()


def instant(time: str) -> int:
    return to_instant(datetime.fromisoformat(time))


def span(duration: int) -> str:
    if duration < MINUTE:
        return f"{max(0, duration) // SECOND} s"
    if duration < 2 * HOUR:
        return f"{duration // MINUTE} min"
    return f"{duration // HOUR} h" if duration < 2 * DAY else f"{duration // DAY} days"


def indented(json: bytes | msgspec.Raw) -> str:
    """Only when it is small: indenting deep JSON multiplies its size."""
    return msgspec.json.format(json, indent=2 if len(json) <= _INDENTED_BYTES else 0).decode()


def _moment(time: str) -> str:
    moment = datetime.fromisoformat(time)
    return f"{moment.day} {moment:%b %Y, %H:%M:%S} UTC"


def _exact(text: str, *, signs: bool = True) -> Markup:
    """Highlights hidden characters, which sets them apart from text that only spells a name."""
    marks = {ord(hidden): f"<mark>{visible(hidden)}</mark>" for hidden in hidden_in(text)}
    marked = str(escape(text)).translate(marks | _SIGNS if signs else marks)
    # Unless set apart, a right-to-left letter reverses the numbers and punctuation after it.
    return Markup(_RTL_WORDS.sub(r"<bdi>\g<0></bdi>", marked))


def _preview(raw: msgspec.Raw) -> str:
    whole = memoryview(raw)
    if len(whole) > _PREVIEW_BYTES:
        return f"{bytes(whole[1:_PREVIEW_BYTES]).decode(errors='ignore')}…"
    text = msgspec.json.format(whole, indent=0).decode()
    return "" if text == "null" else text[1:-1]


def _shown(value: object) -> object:
    return visible(value, keep="\n") if type(value) is str else value


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("vigil.server.console"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(address=address, asset=asset_address)
    environment.filters.update(
        instant=instant,
        span=span,
        moment=_moment,
        exact=_exact,
        preview=_preview,
        indented=indented,
        grouped="{:,}".format,
    )
    return environment
