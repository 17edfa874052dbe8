"""The one command: `python -m benchmarks`."""

import fnmatch
import shlex
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import click
import msgspec
import trustme
import uvloop

from benchmarks.harness.processes import BenchmarkError
from benchmarks.report import Report
from benchmarks.runner import SCENARIOS, SYSTEMS, Runner, service_for
from benchmarks.scenarios.base import Plan
from benchmarks.systems.base import Service
from benchmarks.systems.history import History


def _choose(patterns: str, known: Iterable[str]) -> list[str]:
    chosen: set[str] = set()
    for pattern in patterns.split(","):
        if not (matches := fnmatch.filter(known, pattern.strip())):
            raise click.UsageError(f"{pattern!r} matches none of: {', '.join(known)}")
        chosen.update(matches)
    return [name for name in known if name in chosen]


def _read_services(file: Path | None) -> dict[str, Service]:
    try:
        return msgspec.toml.decode(file.read_bytes(), type=dict[str, Service]) if file else {}
    except msgspec.DecodeError as error:
        raise click.UsageError(f"{file}: {error}") from None


def _authority(folder: Path) -> tuple[trustme.CA, Path]:
    certificate, key = folder / "ca.pem", folder / "ca.key"
    if key.exists():
        return trustme.CA.from_pem(certificate.read_bytes(), key.read_bytes()), certificate
    ca = trustme.CA()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    ca.cert_pem.write_to_path(certificate)
    key.touch(mode=0o600)
    ca.private_key_pem.write_to_path(key)
    return ca, certificate


@click.command(context_settings={"show_default": True, "max_content_width": 100})
@click.option("--systems", default="sqlite,relay", help=f"Names or globs: {', '.join(SYSTEMS)}.")
@click.option("--scenarios", default="publish", help=f"Names or globs: {', '.join(SCENARIOS)}.")
@click.option("--seconds", default=4.0, type=click.FloatRange(0.1), help="Length of one run.")
@click.option("--rounds", default=3, type=click.IntRange(0), help="Runs of each system.")
@click.option("--window", default=2000, type=click.IntRange(1), help="Most deliveries under way.")
@click.option("--database-url", help="A PostgreSQL server on which to make scratch databases.")
@click.option(
    "--services",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A TOML file that says where peers and PostgreSQL run. See benchmarks/README.md.",
)
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, executable=True),
    metavar="PYTHON",
    help="Also run the VIGIL that is installed for this Python, on SQLite.",
)
@click.option("--history", help="Also run VIGIL with history, kept in this folder or database URL.")
@click.option(
    "--history-events", default=5_000_000, type=click.IntRange(1), help="Fill it to this."
)
@click.option("--counted-calls", default=1_000_000, help="How many calls age a counter.")
@click.option("--ca-dir", type=Path, help="Keep the CA here, for peers that trust its ca.pem.")
@click.option(
    "--json", "json_file", type=click.File("wb", lazy=False), help="Write every run here."
)
def main(
    systems: str,
    scenarios: str,
    seconds: float,
    rounds: int,
    window: int,
    database_url: str | None,
    services: Path | None,
    against: str | None,
    history: str | None,
    history_events: int,
    counted_calls: int,
    ca_dir: Path | None,
    json_file: BinaryIO | None,
) -> None:
    """Measure VIGIL beside other systems, and print a Markdown table.

    \b
    python -m benchmarks
    python -m benchmarks --systems sqlite,relay --scenarios 'publish,gate-*'
    """
    chosen, wanted = _choose(systems, SYSTEMS), _choose(scenarios, SCENARIOS)
    known = _read_services(services)
    if database_url:
        known["postgres"] = Service(database_url)
    for system in chosen:
        if (needed := service_for(system)) and needed not in known:
            raise click.UsageError(f"{system} needs a [{needed}] table in the --services file")

    # A database URL can hold a password, and reports get published.
    shown = ("URL" if "://" in word else word for word in sys.argv[1:])
    report = Report(shlex.join(["python", "-m", "benchmarks", *shown]))
    with tempfile.TemporaryDirectory() as scratch:
        ca, ca_file = _authority(ca_dir or Path(scratch))
        kept = History(history, history_events) if history else None
        plan = Plan(seconds, window, ca, counted_calls)
        runner = Runner(plan, known, kept, against, ca_file, report)
        try:
            uvloop.run(runner.run(chosen, wanted, rounds))
        except BenchmarkError as error:
            report.failures.append(str(error))
        except KeyboardInterrupt:
            report.failures.append("interrupted")
    click.echo(report.markdown())
    if json_file:
        json_file.write(report.json())
    sys.exit(bool(report.failures))


if __name__ == "__main__":
    main()
