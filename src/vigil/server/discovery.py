"""Finds what the modules of a package declare, so that a feature is added by adding its file."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


def declared_in(package: ModuleType, kind: type[T]) -> list[T]:
    found = (
        value
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, kind)
    )
    return list(dict.fromkeys(found))
