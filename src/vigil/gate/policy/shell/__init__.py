"""Turns shell text into the parts that rules judge. It runs nothing and reads no user's file.

It imports only the standard library and, on first use, tree-sitter: nothing else of VIGIL.

`scanner` reads words, `grammar` nests commands, `flow` follows them in order, `expansion` finds
what a word stands for, `programs` finds the commands that others run, `arguments` sorts a
command's words, and `parts` describes each command.
"""

from vigil.gate.policy.shell.arguments import File
from vigil.gate.policy.shell.flow import follow
from vigil.gate.policy.shell.knowledge import ACCESSES
from vigil.gate.policy.shell.limits import MAX_STEPS, Budget, TooCostly, Unparsable
from vigil.gate.policy.shell.parts import Fields, Part, describe
from vigil.gate.policy.shell.paths import UNKNOWN_FOLDER, absolute

__all__ = [
    "ACCESSES", "MAX_STEPS", "UNKNOWN_FOLDER", "Fields", "File", "Part", "TooCostly", "Unparsable",
    "absolute", "parse",
]  # fmt: skip


def parse(
    text: str, folder: str | None = None, home: str | None = None, steps: int = MAX_STEPS
) -> list[Part]:
    """The parts of a script that starts in the folder. Raises Unparsable."""
    return [describe(command) for command in follow(text, folder, home, Budget(steps))]
