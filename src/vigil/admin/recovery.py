"""Ways back in after a key is lost or leaked."""

import itertools

from vigil.admin.access import Place, servers_stopped
from vigil.db import sealing
from vigil.db.sealing import Keyring
from vigil.db.sqlite import Sqlite
from vigil.db.store import master_keys
from vigil.db.tx import Tx
from vigil.errors import Invalid, NotFound
from vigil.ledger.store import lock
from vigil.orgs.key_registry import CreatedKey, NewKey, issue_key
from vigil.orgs.orgs import OPERATOR, org_ids


def recover_key(tx: Tx, slug: str | None) -> CreatedKey:
    """Adds an admin key. Without `slug` there must be only one org."""
    orgs: dict[str, int] = dict(tx.all("SELECT slug, id FROM orgs ORDER BY id"))
    if slug is None and len(orgs) == 1:
        [slug] = orgs
    if slug not in orgs:
        raise NotFound(f"--org: name one of {', '.join(orgs)}")
    head = lock(tx, orgs[slug])
    taken = {name for (name,) in tx.all("SELECT name FROM api_keys WHERE org_id = ?", head.org_id)}
    name = next(name for n in itertools.count(1) if (name := f"recovered-{n}") not in taken)
    return issue_key(head, NewKey(name, ["admin"]), OPERATOR)


def rotate_master_key(place: Place, new_master_key: str | None) -> None:
    """Seals the keyring anew, and adds a key to it for all that is stored from now on: the old
    master key and an old backup together then open nothing new."""
    engine = place.engine()
    key_file = engine.key_file if isinstance(engine, Sqlite) and not place.master_key else None
    if new_master_key is not None:
        new_key = sealing.parse_master_key(new_master_key, "VIGIL_NEW_MASTER_KEY")
    elif key_file:
        new_key = sealing.new_key()
    else:
        raise Invalid("set VIGIL_NEW_MASTER_KEY; make one with `openssl rand -base64 32`")
    with servers_stopped(engine):
        store = place.open()
        keyring = store.sealer.keyring
        wrapped = sealing.wrap_keyring(
            Keyring([*keyring.sealing, sealing.new_key()], keyring.hashing), new_key
        )
        if key_file:  # whichever side of the commit a crash falls on, the file opens the database
            sealing.write_master_keys(key_file, [new_key, *master_keys(engine, None)])
        with store.direct(write=True) as tx:
            tx.run("UPDATE vigil_meta SET keyring = ?", wrapped)
            for org_id in org_ids(tx):
                lock(tx, org_id).append("master_key.rotated", {"by": OPERATOR})
        if key_file:
            sealing.write_master_keys(key_file, [new_key])
