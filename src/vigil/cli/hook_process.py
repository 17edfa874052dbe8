"""The process behind `vigil hook`.

A coding agent runs the tool after any exit status but 2, and after its own time-out. So this module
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
        if reply := _judge(arguments):
            print(reply, flush=True)
    except BaseException as error:
        _block(f"VIGIL's hook failed, so this call did not run: {error!r}")
    os._exit(0)


def _judge(arguments: list[str]) -> str:
    import json

    from vigil.adapters.hook.command import judge_input
    from vigil.adapters.hook.mapping import denial
    from vigil.client import Blocked

    try:
        with Blocked.on_failure():
            program, seconds = _options(arguments)
            # This is a thread, since Python runs no signal handler during a name look-up.
            start_new_thread(_block_after, (seconds,))
            return judge_input(program, max(seconds - _TIME_TO_ANSWER, seconds / 2))
    except Blocked as blocked:
        from vigil.visible import visible

        # Without this reply, Claude Code puts the hook's whole command line before the reason.
        print(json.dumps(denial(str(blocked))), flush=True)
        _block(visible(str(blocked)))


def _options(arguments: list[str]) -> tuple[str, float]:
    from vigil.adapters.hook.mapping import CLAUDE_CODE
    from vigil.errors import Invalid
    from vigil.times import SECOND, parse_duration

    options = {"--for": CLAUDE_CODE, "--timeout": DEFAULT_TIMEOUT}
    words = [part for argument in arguments for part in argument.split("=", 1)]
    if len(words) % 2 or not options.keys() >= set(words[::2]):
        raise Invalid("usage: vigil hook [--for PROGRAM] [--timeout DURATION]")
    options.update(zip(words[::2], words[1::2], strict=True))
    return options["--for"], parse_duration(options["--timeout"], "--timeout") / SECOND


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
