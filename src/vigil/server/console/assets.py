"""The style sheets, the script and the icon. An address changes whenever its file does."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from vigil.server.console.visit import HOME

CONTENT_TYPES = {
    "base.css": "text/css",
    "content.css": "text/css",
    "narrow.css": "text/css",
    "console.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


@cache
def asset_bytes(name: str) -> bytes:
    return (files("vigil.server.console") / "static" / name).read_bytes()


@cache
def asset_address(name: str) -> str:
    return f"{HOME}/static/{name}?v={sha256(asset_bytes(name)).hexdigest()[:12]}"
