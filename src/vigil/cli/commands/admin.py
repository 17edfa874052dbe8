"""`vigil admin`: works on the database itself, for whoever has the machine."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vigil.cli.output import json_option, progress, report, say
from vigil.cli.storage import data_dir_option, database_url_option
from vigil.secret_settings import indirect, secret_from

if TYPE_CHECKING:
    from vigil.admin.access import Place
    from vigil.orgs.key_registry import CreatedKey


def _with_place(action: Callable[..., None]) -> Callable[..., None]:
    @data_dir_option
    @database_url_option
    @wraps(action)
    def located(data_dir: Path, database_url: str | None, **options: Any) -> None:
        from vigil.admin.access import Place

        master_key = secret_from("VIGIL_MASTER_KEY")
        action(Place(data_dir.expanduser(), database_url, master_key), **options)

    return located


@click.group("admin")
def command() -> None:
    """Work on the database: orgs, lost keys, backups, moving.

    These need the server's data directory or --database-url, and its master key.

    \b
    Example:
      vigil admin backup vigil-backup.db
    """


@command.command("create-org")
@click.argument("slug")
@json_option
@_with_place
def create_org(place: "Place", slug: str, as_json: bool) -> None:
    """Add an org, and print its admin key this once.

    \b
    Example:
      vigil admin create-org research
    """
    from vigil.orgs import orgs

    with place.open().direct(write=True) as tx:
        key = orgs.create_org(tx, slug)
    _show(key, as_json)


@command.command("recover-key")
@click.option("--org", metavar="SLUG", help="Which org, if there are several.")
@json_option
@_with_place
def recover_key(place: "Place", org: str | None, as_json: bool) -> None:
    """Add an admin key, and print it this once.

    The ledger records it. Revoke the lost one with `vigil keys revoke`.

    \b
    Example:
      export VIGIL_API_KEY=$(vigil admin recover-key)
    """
    from vigil.admin import recovery

    with place.open().direct(write=True) as tx:
        key = recovery.recover_key(tx, org)
    _show(key, as_json)


@command.command("rotate-master-key")
@_with_place
def rotate_master_key(place: "Place") -> None:
    """Replace the master key. Stop every server first.

    The new key is VIGIL_NEW_MASTER_KEY. Where the old one is in the data directory's key file,
    that file is rewritten, with a random key if none is given.

    \b
    Example:
      vigil admin rotate-master-key
    """
    from vigil.admin import recovery

    recovery.rotate_master_key(place, secret_from("VIGIL_NEW_MASTER_KEY"))
    then = "Start with it as VIGIL_MASTER_KEY." if place.master_key else "Back the key file up."
    say(f"The new master key is in force. {then} Earlier backups still need the old key.")


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_with_place
def backup(place: "Place", file: Path) -> None:
    """Copy the SQLite database to FILE, even while it is served.

    \b
    Example:
      vigil admin backup vigil-backup.db
    """
    from vigil.admin.backup import back_up

    back_up(place, file, progress)
    say(f"Wrote {file}. It does not hold the master key: keep that apart, or it cannot be read.")


@command.command()
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option(
    "--replaced",
    metavar="URL|DIR",
    help="The database that was served until now, if it is elsewhere: a PostgreSQL URL, which "
    "may be env:NAME or file:PATH, or a data directory.",
)
@_with_place
def restore(place: "Place", file: Path | None, replaced: str | None) -> None:
    """Make a backup safe to serve. Stop every server first.

    With FILE, that SQLite backup replaces the database, which is kept beside it. Without, this is
    the step after PostgreSQL's own restore, or a disk snapshot's. It voids unused releases, jumps
    the ids and starts a new checkpoint origin. From the replaced database it carries over revoked
    keys, collapses, reviews, the policy and changes to webhooks.

    \b
    Examples:
      vigil admin restore vigil-backup.db
      vigil admin restore --database-url env:RESTORED_URL --replaced env:OLD_URL
    """
    from vigil.admin.restore import restore_file, restore_in_place

    elsewhere = place.moved_to(indirect(replaced, "--replaced")) if replaced else None
    newer_key = secret_from("VIGIL_NEW_MASTER_KEY")
    if file is None:
        lines = restore_in_place(place, elsewhere, newer_key)
    else:
        lines = restore_file(place, file, elsewhere, newer_key, progress)
    for line in lines:
        say(line)


@command.command("unbind-handle")
@click.argument("handle")
@_with_place
def unbind_handle(place: "Place", handle: str) -> None:
    """Free a handle from the provider's account that had it.

    The next account that signs in with HANDLE becomes that person, and gets their keys back.

    \b
    Example:
      vigil admin unbind-handle reviewer@example.com
    """
    from vigil.admin import people

    with place.open().direct(write=True) as tx:
        people.unbind_handle(tx, handle)
    say(f"The next account that signs in as {handle} becomes that person.")


@command.command("copy-to-postgres")
@_with_place
def copy_to_postgres(place: "Place") -> None:
    """Move the SQLite database into an empty PostgreSQL one. Stop the server first.

    If it fails or is interrupted, run it again: it goes on from where it was.

    \b
    Example:
      vigil admin copy-to-postgres --database-url postgresql://vigil@localhost/vigil
    """
    from dataclasses import replace

    from vigil.admin import move

    if place.database_url is None:
        raise click.UsageError("say where to copy it, with --database-url")
    move.copy_to_postgres(replace(place, database_url=None), place.database_url, progress)
    key = "the same" if place.master_key else f"the content of {place.data_dir / 'master.key'} as"
    say(f"Copied. Start the nodes with this --database-url and {key} VIGIL_MASTER_KEY.")


def _show(key: "CreatedKey", as_json: bool) -> None:
    import msgspec

    if not as_json:
        say(f"Created the admin key {key.name!r}. It is shown only this once.", err=True)
    report(msgspec.to_builtins(key), key.key, as_json=as_json)
