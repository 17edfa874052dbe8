"""Reads a secret that is given as itself, as `env:NAME` or as `file:PATH`.

The hook imports this before every tool call, so it needs only the standard library.
"""

import os
import sys

from vigil.errors import Invalid

_LARGEST_FILE_MIB = 16


def secret_from(variable: str) -> str | None:
    """The secret that an environment variable gives, or None if it is not set."""
    text = given_in(variable)
    return text and indirect(text, variable)


def given_in(variable: str) -> str | None:
    """As in container images, `NAME_FILE=PATH` means `NAME=file:PATH`."""
    text = os.environ.get(variable, "").strip()
    path = os.environ.get(f"{variable}_FILE", "").strip()
    if text and path:
        raise Invalid(f"both {variable} and {variable}_FILE are set; unset one of them")
    return f"file:{path}" if path else text or None


def environment_for_others() -> dict[str, str]:
    """This process's variables, without VIGIL's own and those that they name with `env:`."""
    own = {name for name in os.environ if name.startswith("VIGIL_")}
    references = filter(None, (_reference(os.environ[name]) for name in own))
    hidden = own | {name for source, name in references if source == "env"}
    return {name: value for name, value in os.environ.items() if name not in hidden}


def indirect(text: str, setting: str | None = None) -> str:
    """What `text` stands for. A refusal starts with the name of the `setting`."""
    reference = _reference(text)
    if reference is None:
        return text
    source, name = reference
    try:
        if not name or name.startswith("//"):
            raise Invalid("write file:PATH or env:NAME, with no // after the colon")
        value = (os.environ.get(name, "") if source == "env" else read_text(name)).strip()
        if not value:
            raise Invalid(f"{source}:{name} is empty{' or not exported' * (source == 'env')}")
        if _reference(value):
            raise Invalid(f"{source}:{name} holds another env: or file:, not the value itself")
    except Invalid as refusal:
        raise Invalid(f"{setting}: {refusal}" if setting else str(refusal)) from None
    return value


def read_text(path: str) -> str:
    """A file's text; `-` is standard input."""
    most = _LARGEST_FILE_MIB * 2**20
    try:
        if path == "-":
            content = sys.stdin.buffer.read(most + 1)
        else:
            with open(os.path.expanduser(path), "rb") as file:
                content = file.read(most + 1)
        if len(content) > most:
            raise Invalid(f"{path}: it is over {_LARGEST_FILE_MIB} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _reference(text: str) -> tuple[str, str] | None:
    """A near miss counts too, or a path that anyone can guess would become the secret.

    `docker run --env-file`, for one, keeps the quotes around a value.
    """
    source, colon, name = text.strip().strip("\"'").partition(":")
    source = source.lower()
    return (source, name.strip()) if colon and source in ("env", "file") else None
