"""The long run: `python -m tests.faults`."""

import math
import time
from concurrent.futures import ProcessPoolExecutor, as_completed

import click

from tests.faults.plans import obstacle, plans
from tests.faults.run import run

ENGINES = ["sqlite", "postgres"]
RUNS = ["crashes", "disk", "clock", "failover", "calm"]


@click.command()
@click.option("--engine", "engines", type=click.Choice(ENGINES), multiple=True, default=ENGINES)
@click.option("--kills", default=1000, show_default=True, help="Shared among the engines.")
@click.option("--events", default=1_000_000, show_default=True, help="Shared among the engines.")
@click.option("--only", type=click.Choice(RUNS), multiple=True)
@click.option("--jobs", default=2, show_default=True, help="How many runs go at once.")
@click.option("--seed", default=1, show_default=True)
def main(engines, kills, events, only, jobs, seed):
    """Strike real VIGIL servers under load, check every promise, and print the figures."""
    began = time.monotonic()
    size = (math.ceil(kills / len(engines)), math.ceil(events / len(engines)))
    chosen = [
        plan
        for engine in engines
        for plan in plans(engine, *size, largest_batch=400, delivery_timeout=1, seed=seed)
        if plan.name in only or not only
    ]
    for plan in chosen:
        if reason := obstacle(plan):
            raise click.ClickException(f"{plan}: {reason}; --engine and --only leave runs out")
    reports = {}
    with ProcessPoolExecutor(jobs) as pool:
        longest_first = sorted(chosen, key=lambda plan: -plan.kills)
        running = {pool.submit(run, plan): plan for plan in longest_first}
        for finished in as_completed(running):
            report = reports[running[finished]] = finished.result()
            click.echo(f"{running[finished]}: {dict(report.figures)}\n{report.verdict()}")
    _print_table({str(plan): reports[plan].figures for plan in chosen})
    failed = any(report.broken for report in reports.values())
    click.echo(f"\n{'FAILED' if failed else 'Passed'} in {time.monotonic() - began:.0f} s.")
    raise SystemExit(failed)


def _print_table(columns):
    click.echo(f"\n| | {' | '.join(columns)} | all |\n|---|{'--:|' * (len(columns) + 1)}")
    for name in sorted({name for figures in columns.values() for name in figures}):
        counts = [figures[name] for figures in columns.values()]
        click.echo(f"| {name} | {' | '.join(f'{count:,}' for count in [*counts, sum(counts)])} |")


if __name__ == "__main__":
    main()
