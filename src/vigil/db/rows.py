"""Ties a struct to its table by name, so that adding a field cannot shift a value."""

from msgspec import Struct


def columns_of(kind: type[Struct], **expressions: str) -> str:
    """What to SELECT for `kind(*row)`. `expressions` serve fields with no column of their name."""
    return ", ".join(expressions.get(name, name) for name in kind.__struct_fields__)
