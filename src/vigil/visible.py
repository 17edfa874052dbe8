"""Makes characters that hide, or that reorder what is around them, show as `⟨U+202E⟩`."""

# Python calls these printable, but they draw nothing: fillers, joiners and variation selectors.
_BLANK = (
    range(0x034F, 0x0350),
    range(0x115F, 0x1161),
    range(0x17B4, 0x17B6),
    range(0x180B, 0x1810),
    range(0x2800, 0x2801),
    range(0x3164, 0x3165),
    range(0xFE00, 0xFE10),
    range(0xFFA0, 0xFFA1),
    range(0xE0100, 0xE01F0),
)
_BLANK_CHARACTERS = frozenset(chr(point) for points in _BLANK for point in points)


def visible(text: str, *, keep: str = "") -> str:
    """Name every control, format, unassigned or blank character, but a space and those in `keep`.

    The result is plain text: a page still has to escape it.
    """
    marks = {
        ord(character): f"⟨U+{ord(character):04X}⟩"
        for character in set(text).difference(keep)
        if not character.isprintable() or character in _BLANK_CHARACTERS
    }
    return text.translate(marks) if marks else text
