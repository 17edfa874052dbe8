"""`vigil ledger`: read the ledger, export it, and check it."""

import json
from collections.abc import Callable
from typing import Any, BinaryIO

import click

from vigil.cli.output import (
    json_option,
    limit_option,
    print_detail,
    print_json,
    print_table,
    progress,
    say,
)
from vigil.client.api import Api

_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_SEQ = click.IntRange(min=1)


def evidence_options(function: Callable[..., None]) -> Callable[..., None]:
    checkpoints = click.option(
        "--checkpoint",
        "checkpoints",
        type=_FILE,
        multiple=True,
        help="Checkpoints kept outside VIGIL: signed notes, or ledger.checkpoint deliveries.",
    )
    envelopes = click.option(
        "--envelope",
        "envelopes",
        type=_FILE,
        multiple=True,
        help="Received deliveries, each to be compared with its entry.",
    )
    key = click.option("--key", help="The ledger's public key, or a file with it, to insist on.")
    return checkpoints(envelopes(key(function)))


@click.group("ledger")
def command() -> None:
    """Read the ledger, export it, and check it.

    \b
    Example:
      vigil ledger checkpoint > monday.txt
      vigil ledger export ledger.jsonl
      vigil ledger verify ledger.jsonl --checkpoint monday.txt
    """


@command.command("list")
@click.option("--after", type=click.IntRange(min=0), help="Read forward from this entry.")
@limit_option
@json_option
def list_entries(after: int | None, limit: int, as_json: bool) -> None:
    """List entries, newest first.

    \b
    Example:
      vigil ledger list --after 1400 --limit 20
    """
    items = Api().items("/ledger", limit=limit, after=after)
    print_table(
        items if as_json else (json.loads(item["entry"]) for item in items),
        {"Seq": "seq", "At": "at", "Kind": "kind", "Event": "event", "By": _actor},
        as_json=as_json,
        empty="No entries after that one.",
    )


def _actor(entry: dict[str, Any]) -> object:
    fields = entry.get("data", {}) | entry
    return next(filter(None, map(fields.get, ("by", "reviewer", "source", "agent_id"))), None)


@command.command()
@click.argument("seq", type=_SEQ)
@json_option
def show(seq: int, as_json: bool) -> None:
    """Show one entry. With --json, `entry` is its exact text.

    \b
    Example:
      vigil ledger show 1412
    """
    item = Api().get(f"/ledger/{seq}")
    print_detail(item if as_json else json.loads(item["entry"]), as_json=as_json)


@command.command()
def checkpoint() -> None:
    """Print the signed checkpoint, to keep outside VIGIL.

    \b
    Example:
      vigil ledger checkpoint >> checkpoints.txt
    """
    say(Api().text("/ledger/checkpoint").removesuffix("\n"))


@command.command()
def key() -> None:
    """Print the public key that checkpoints are signed with.

    \b
    Example:
      vigil ledger key > ledger.pub
    """
    say(Api().get("/ledger/key")["key"])


@command.command()
@click.argument("seq", type=_SEQ)
def proof(seq: int) -> None:
    """Print an entry, a checkpoint and the proof that joins them.

    It shows a third party that one entry is in the ledger, without showing the others.

    \b
    Example:
      vigil ledger proof 1412 > proof.json
    """
    from vigil.ledger.checkpoint import parse

    api = Api()
    note = api.text("/ledger/checkpoint")
    print_json(api.get(f"/ledger/{seq}/proof", size=parse(note).size) | {"checkpoint": note})


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
def export(file: str) -> None:
    """Write the whole ledger to FILE, or to standard output.

    \b
    Example:
      vigil ledger export ledger.jsonl
    """
    from vigil.cli.ledger.remote import entry_pages, replacing
    from vigil.jsontext import encode
    from vigil.ledger.checkpoint import parse
    from vigil.ledger.export import Header

    api = Api()
    header = Header(api.text("/ledger/checkpoint"), api.get("/ledger/key")["key"])
    size = parse(header.checkpoint).size
    with replacing(file) as output, progress("Exporting", size) as advance:
        output.write(encode(header) + b"\n")
        output.writelines(entry_pages(api, size, advance))


@command.command()
@click.argument("export", type=click.File("rb"))
@evidence_options
@json_option
def verify(export: BinaryIO, as_json: bool, **given: Any) -> None:
    """Check every entry of an export, offline.

    Exits with 1 if the ledger is not what its own checkpoint, or what you give, says. Only a
    checkpoint kept outside VIGIL can show that the ledger was rewritten and signed again.
    --checkpoint and --envelope can be repeated, and each file can hold many.

    \b
    Example:
      vigil ledger verify ledger.jsonl --checkpoint monday.txt --envelope received.json
    """
    from vigil.cli.ledger.evidence import load_evidence, print_findings
    from vigil.ledger.audit import Audit

    audit = Audit(export, load_evidence(**given))
    with progress("Verifying", audit.own.size) as advance:
        findings = audit.run(advance)
    print_findings(findings, as_json=as_json)


@command.command()
@evidence_options
@json_option
def check(as_json: bool, **given: Any) -> None:
    """Check the running server by its proofs, without an export.

    Proves that the server's tree extends your checkpoints and holds your envelopes, or exits
    with 1. Unlike `verify`, it does not read the other entries.

    \b
    Example:
      vigil ledger check --checkpoint monday.txt
    """
    from vigil.cli.ledger.evidence import load_evidence, print_findings
    from vigil.cli.ledger.remote import check_by_proofs

    if not given["checkpoints"] and not given["envelopes"]:
        raise click.UsageError("give a --checkpoint or an --envelope to check the server against")
    print_findings(check_by_proofs(Api(), load_evidence(**given)), as_json=as_json)
