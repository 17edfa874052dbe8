"""The `vigil` command."""


def main() -> None:
    from vigil.cli.root import root

    root(prog_name="vigil")
