"""The `vigil` command. It may import any package, and does so late in order to start quickly."""

import gc
import sys


def main() -> None:
    command, arguments = sys.argv[1:2], sys.argv[2:]
    # A short command makes many objects but little garbage, so it need not collect often.
    if command not in (["serve"], ["demo"], ["listen"], ["mcp"]):
        gc.set_threshold(50_000)
    # The hook starts before every tool call, and importing click would double its time.
    if command == ["hook"] and arguments[:1] not in (["setup"], ["settings"], ["-h"], ["--help"]):
        try:
            from vigil.cli.hook_process import run
        except BaseException as error:
            print(f"VIGIL's hook could not start: {error!r}", file=sys.stderr)
            sys.exit(2)  # any other status would let the tool run
        run(arguments)

    from vigil.cli.root import root

    root(prog_name="vigil")
