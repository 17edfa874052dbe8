"""Turns a Python call into an action, such that what is judged is what runs."""

import inspect
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from pathlib import PurePath
from typing import Any

import msgspec

from vigil.client.calls import call_context, parse_object
from vigil.client.decision import Blocked
from vigil.client.prompts import current_prompt
from vigil.errors import Invalid

Action = tuple[str, dict[str, Any], dict[str, Any]]


def check_tool_name(tool: object) -> None:
    if callable(tool):
        raise TypeError("write @gate.guard(), with parentheses")


class Guarded:
    def __init__(
        self,
        function: Callable[..., object],
        tool: str | None,
        context: Callable[[], Mapping[str, Any]],
        unjudged: Collection[str],
        *,
        is_async: bool,
    ) -> None:
        if inspect.iscoroutinefunction(function) != is_async:
            raise TypeError("AsyncGate guards coroutine functions, and Gate all others")
        self._tool = tool or function.__name__
        self._context = context
        self._signature = inspect.signature(function)
        names = list(self._signature.parameters)
        if unknown := sorted(set(unjudged).difference(names)):
            raise TypeError(f"unjudged: {self._tool} has no parameter named {unknown[0]!r}")
        self._unjudged = {*unjudged, *{"self", "cls"}.intersection(names[:1])}

    def freeze(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[inspect.BoundArguments, Action]:
        """Copy the arguments, defaults included, out of reach of whoever changes them meanwhile."""
        call = self._signature.bind(*args, **kwargs)
        call.apply_defaults()
        judged: dict[str, Any] = {}
        with Blocked.on_failure():
            for name, parameter in self._signature.parameters.items():
                if name in self._unjudged:
                    continue
                call.arguments[name], shown = _copy_and_show(name, call.arguments[name])
                fields = shown if parameter.kind is parameter.VAR_KEYWORD else {name: shown}
                if repeated := sorted(judged.keys() & fields.keys()):
                    raise Invalid(f"{repeated[0]}: two arguments have this name")
                judged |= fields
            context = {**call_context(prompt=current_prompt()), **self._context()}
            # JSON writes the keys 1 and "1" alike. Both are sent, and the gate refuses a repeat.
            return call, (self._tool, judged, context)


def _copy_and_show(name: str, value: object) -> tuple[Any, Any]:
    try:
        copy = deepcopy(value)
        shown = msgspec.to_builtins(copy, enc_hook=_to_builtin)
        if shown != copy:  # a key such as a date may have become another's equal, and hidden it
            parse_object(msgspec.json.encode({name: copy}, enc_hook=_to_builtin), name)
        return copy, shown
    except TypeError as error:
        raise Invalid(f"{name}: {error}; pass plain data, or list it in `unjudged`") from None


def _to_builtin(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump"):
        return dict(value)  # a pydantic model; its own dump could leave fields out
    raise TypeError(f"the type {type(value).__name__} cannot be shown to a reviewer")
