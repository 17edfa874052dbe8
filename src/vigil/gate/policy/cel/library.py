"""Loads the library that evaluates CEL.

`import cel` also imports that package's interactive shell, which takes fifty times as long as the
extension does, so the extension is loaded alone.
"""

import logging
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING


def _load_extension(name: str) -> ModuleType:
    if name not in sys.modules:
        package = find_spec("cel")
        spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
        if spec is None or spec.loader is None:
            raise ImportError("the package common-expression-language is not installed")
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


# The library logs every failure of a rule, with text that can quote the call's arguments.
logging.getLogger("cel").setLevel(logging.CRITICAL + 1)

if TYPE_CHECKING:
    from cel import cel
else:
    cel = _load_extension("cel.cel")

__all__ = ["cel"]
