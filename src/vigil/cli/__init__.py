"""The `vigil` command."""

import gc
import sys


def main() -> None:
    command, arguments = sys.argv[1:2], sys.argv[2:]
    # Imports and parsed JSON make many objects and little garbage. A server tunes itself.
    if command != ["serve"]:
        gc.set_threshold(200_000)
    # The hook starts before every tool call, and importing click would double its time.
    if command == ["hook"] and arguments[:1] not in (["settings"], ["-h"], ["--help"]):
        try:
            from vigil.cli.hook_process import run
        except BaseException as error:
            print(f"VIGIL's hook could not start: {error!r}", file=sys.stderr)
            sys.exit(2)  # any other status would let the tool run
        run(arguments)

    from vigil.cli.root import root

    root(prog_name="vigil")
