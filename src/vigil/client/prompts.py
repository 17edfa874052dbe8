"""Which text is `context.prompt`. Rules trust it, so it may hold only a person's own words."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_said: ContextVar[str | None] = ContextVar("vigil_user_said")


@contextmanager
def user_said(words: str | None) -> Iterator[None]:
    """Make `words` the prompt of the guarded calls in this block, sub-agents' included.

    With None they have no prompt, which suits an agent whose input is a mail or a model's output.
    """
    token = _said.set(words)
    try:
        yield
    finally:
        _said.reset(token)


def current_prompt(find: Callable[[], str | None] = lambda: None) -> str | None:
    """What `user_said` has settled, or else what an adapter finds in its framework's messages."""
    try:
        return _said.get()
    except LookupError:
        return find()


@contextmanager
def inside_tool() -> Iterator[None]:
    """An agent that a tool starts gets its input from a model, so no prompt is looked for there."""
    with user_said(current_prompt()):
        yield


def enter_tool() -> None:
    """`inside_tool`, for the rest of a task that does nothing but run one tool."""
    _said.set(current_prompt())
