"""Finds what the modules of a package declare, so that a feature is added by adding its file."""

import pkgutil
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


def declared_in(package: str, kind: type[T]) -> list[T]:
    found = (
        value
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, kind)
    )
    return list(dict.fromkeys(found))
