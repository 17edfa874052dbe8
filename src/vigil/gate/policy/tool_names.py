"""One name for an MCP tool, however its caller spells it.

Claude Code's hook reports the tool `admin.wipe` as `mcp__bank__admin_wipe`, while a proxy sees the
dot. Rules may be written with either spelling.
"""

import re

MCP_PREFIX = "mcp__"

_OTHER_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_PATTERN_PIECE = re.compile(
    r"""(?P<literal> \\Q.*?(?:\\E|\Z) | \\[^A-Za-z0-9] | \[(?:\\?[./: ])+\] )
    | \\[pPx]\{[^}]*\} | \\. | \[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]  # escapes and classes
    | \(\?[^:)>]*[:)>] | \{[0-9,]+\}  # flags, names of groups and counts
    | (?P<plain> [^A-Za-z0-9_.^$*+?()|-] )
    """,
    re.VERBOSE | re.DOTALL,
)


def canonical_tool(name: str) -> str:
    """The name as Claude Code writes it. Only the names of MCP tools change."""
    return underscored(name) if name.startswith(MCP_PREFIX) else name


def underscored(text: str) -> str:
    # JavaScript counts UTF-16 units, so a character beyond U+FFFF becomes two underscores.
    return _OTHER_CHARACTER.sub(lambda other: "__" if other[0] > "\uffff" else "_", text)


def underscored_pattern(pattern: str) -> str:
    """The regular expression, with `_` for each literal character that no canonical name has."""

    def rewrite(piece: re.Match[str]) -> str:
        text = piece[0]
        if text.startswith("\\Q"):
            return underscored(text[2:].removesuffix("\\E"))
        if piece["literal"]:
            return "_" if text[0] == "[" else underscored(text[1])
        return underscored(text) if piece["plain"] else text

    return _PATTERN_PIECE.sub(rewrite, pattern)
