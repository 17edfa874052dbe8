"""The process behind `vigil hook`.

Claude Code runs the tool after any exit status but 2, and after its own time-out. So this module
owns every way out, and imports the rest of VIGIL only where a failure to do so is caught.
"""

import os
import signal
import time
from _thread import start_new_thread
from typing import NoReturn

DEFAULT_TIMEOUT = "9m"  # Claude Code gives up on a hook after ten minutes
BLOCK = 2

_SIGNALS = ("SIGABRT", "SIGALRM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_TIME_TO_ANSWER = 2.0


def run(arguments: list[str]) -> NoReturn:
    try:
        for name in _SIGNALS:
            signal.signal(getattr(signal, name), _on_signal)
        _judge(arguments)
    except BaseException as error:
        _block(f"VIGIL's hook failed, so this call did not run: {error!r}")
    os._exit(0)  # with no output, which leaves the user's own permission rules in force


def _judge(arguments: list[str]) -> None:
    from vigil.adapters.hook import judge_input
    from vigil.client import Blocked

    try:
        with Blocked.on_failure():
            seconds = _timeout(arguments)
            # A thread, since Python runs no signal handler during a name look-up.
            start_new_thread(_block_after, (seconds,))
            judge_input(max(seconds - _TIME_TO_ANSWER, seconds / 2))
    except Blocked as blocked:
        from vigil.visible import visible

        _block(visible(str(blocked)))


def _timeout(arguments: list[str]) -> float:
    from vigil.errors import Invalid
    from vigil.times import SECOND, parse_duration

    match [part for argument in arguments for part in argument.split("=", 1)]:
        case []:
            text = DEFAULT_TIMEOUT
        case ["--timeout", text]:
            pass
        case _:
            raise Invalid("usage: vigil hook [--timeout DURATION]")
    return parse_duration(text, "--timeout") / SECOND


def _on_signal(number: int, frame: object) -> None:
    _block(f"VIGIL's hook got {signal.Signals(number).name}, so this call did not run")


def _block_after(seconds: float) -> None:
    time.sleep(seconds)
    _block(f"VIGIL had no decision within {seconds:g} s, so this call did not run")


def _block(message: str) -> NoReturn:
    try:
        os.write(2, message.encode(errors="replace") + b"\n")
    finally:
        os._exit(BLOCK)
