"""Ties a struct to its table by name, so that adding a field cannot shift a value."""

from msgspec import Struct


def columns_of(kind: type[Struct], **expressions: str) -> str:
    """What to SELECT for `kind(*row)`. `expressions` serve fields with no column of their name."""
    return ", ".join(expressions.get(name, name) for name in kind.__struct_fields__)


def contains(text: str) -> str:
    """An SQL condition: `text` has the one parameter in it, in any case, with no wildcards."""
    return f"replace(lower({text}), lower(?), '') <> lower({text})"


def upsert_of(kind: type[Struct], table: str, *, key: str) -> str:
    """Stores one struct, whose values are given as `astuple` gives them."""
    names = kind.__struct_fields__
    return (
        f"INSERT INTO {table} ({columns_of(kind)}) VALUES ({', '.join('?' for _ in names)}) "
        f"ON CONFLICT ({key}) DO UPDATE SET "
        + ", ".join(f"{name} = excluded.{name}" for name in names if name != key)
    )
