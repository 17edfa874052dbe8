"""Keeps Python's cycle collector from stalling the server."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_LINGER_SECONDS = 1  # the commit lets go of a body a little after its request does


def settle_in() -> None:
    """What start-up built lives for good, and requests make few cycles."""
    gc.freeze()
    gc.set_threshold(10_000, 20, 100)


@contextmanager
def overlooking() -> Iterator[None]:
    """What the block builds sets off no collection while the current task runs.

    For parsed JSON, which has no cycles: walking the largest body takes a third of a second.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    before = gc.get_count()[0]
    gc.disable()
    try:
        yield
    finally:
        built = max(0, gc.get_count()[0] - before)
        _move_threshold(built)
        gc.enable()
        task.add_done_callback(lambda _: loop.call_later(_LINGER_SECONDS, _move_threshold, -built))


def _move_threshold(objects: int) -> None:
    young, *older = gc.get_threshold()
    gc.set_threshold(young + objects, *older)
