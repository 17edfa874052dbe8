"""Lists, a page at a time. A cursor is the last item's place, so pages never skip or repeat."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from vigil.errors import Invalid

MAX_PAGE_BYTES = 4 * 2**20
_END = 2**63 - 1

T = TypeVar("T")


class PageQuery(Struct, forbid_unknown_fields=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,18}$")] | None = None

    @property
    def before(self) -> int:
        if self.cursor is None:
            return _END
        if not self.cursor.isdecimal():
            raise Invalid("cursor: pass a page's next_cursor as it is")
        return int(self.cursor)


class Page(Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None


def page_of(items: Sequence[T], places: Sequence[int], limit: int) -> Page[T]:
    """`places` are those of up to `limit + 1` rows; `items` may be fewer, to bound the bytes."""
    kept = list(items[:limit])
    return Page(kept, str(places[len(kept) - 1]) if len(places) > len(kept) else None)


def fitting(sizes: Iterable[int], room: int = MAX_PAGE_BYTES) -> int:
    """How many leading items fit in `room` bytes; the first always does."""
    return max(1, sum(total <= room for total in accumulate(sizes)))
