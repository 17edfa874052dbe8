"""What `vigil ledger verify` and `vigil ledger check` share: the auditor's files, the findings."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from vigil.cli.output import print_json, say
from vigil.errors import Invalid
from vigil.ledger import checkpoint
from vigil.ledger.audit import Findings
from vigil.ledger.evidence import Evidence, read_envelopes, read_notes
from vigil.secret_settings import read_text

T = TypeVar("T")


def load_evidence(
    checkpoints: Sequence[str], envelopes: Sequence[str], key: str | None
) -> Evidence:
    return Evidence(
        [note for path in checkpoints for note in _read(path, read_notes)],
        [envelope for path in envelopes for envelope in _read(path, read_envelopes)],
        None if key is None else _read(key, _key) if os.path.isfile(key) else _key(key),
    )


def print_findings(findings: Findings, *, as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(findings))
        return
    if findings.every_entry_read:
        say(f"Verified all {findings.size} entries.")
    else:
        say(f"Verified the proofs for a tree of {findings.size} entries, without reading them all.")
    say(f"Key: {findings.key}")
    for restore in findings.restores:
        say(f"Entry {restore.seq} says that a backup was restored at {restore.at}.")
    if findings.envelopes:
        say(f"Envelopes that match their entries: {findings.envelopes}.")
    if findings.witnessed and findings.every_entry_read:
        say(f"Entries 1 to {findings.witnessed} are unchanged since your checkpoint.")
    elif findings.witnessed:
        say(f"The tree extends your checkpoint of size {findings.witnessed}.")
    if findings.witnessed < findings.size:
        say(
            f"Entries {findings.witnessed + 1} to {findings.size} rest on the server's word alone: "
            "no --checkpoint that you gave covers them, so a rewrite would not show."
        )


def _key(text: str) -> str:
    checkpoint.parse_key(text.strip())
    return text.strip()


def _read(path: str, parse: Callable[[str], T]) -> T:
    text = read_text(path)
    try:
        return parse(text)
    except Invalid as error:
        raise Invalid(f"{path}: {error}") from None
