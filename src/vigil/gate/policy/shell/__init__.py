"""Turns shell text into the parts that rules judge. It runs nothing and reads no user's file.

It imports only the standard library and, on first use, tree-sitter: nothing else of VIGIL.

`scanner` reads words, `grammar` nests commands, `flow` follows them in order, `expansion` finds
what a word stands for, `programs` finds the commands that others run, and `parts` describes each.
"""

from vigil.gate.policy.shell.flow import parse
from vigil.gate.policy.shell.limits import Unparsable
from vigil.gate.policy.shell.parts import UNKNOWN_FOLDER, Part

__all__ = ["UNKNOWN_FOLDER", "Part", "Unparsable", "parse"]
