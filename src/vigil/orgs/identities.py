"""The provider's accounts, and what it last said of each. Every org shares them.

- A handle and a subject stay bound to each other until the operator unbinds them.
- Every change takes a new `revision`, by which each org sees that its copy is behind.
- A refresh token may work only once, so a node claims it for a while before it uses it.
"""

import secrets

from msgspec import Struct, json
from msgspec.structs import astuple

from vigil.db.rows import columns_of, upsert_of
from vigil.db.tx import Tx
from vigil.errors import Forbidden, Unauthorized
from vigil.times import MINUTE

# This is longer than any check takes, so that only a node that has died loses its claim.
CLAIM_LIFE = MINUTE

_TOKEN_PURPOSE = b"refresh token"
# `fold` turns each of these into an ordinary letter, although it is not that letter's capital.
_FALSE_CAPITALS = frozenset(
    "\N{KELVIN SIGN}\N{ANGSTROM SIGN}\N{OHM SIGN}\N{GREEK CAPITAL THETA SYMBOL}"
)


class Account(Struct, frozen=True):
    """What the provider says of someone."""

    issuer: str
    subject: str
    handle: str
    groups: tuple[str, ...]


class Identity(Struct):
    folded_handle: str
    handle: str
    issuer: str
    subject: str
    group_names: str = "[]"
    refresh_token: bytes | None = None
    dropped: bool = False
    confirmed_until: int = 0
    check_at: int | None = None
    revision: int = 0

    @property
    def groups(self) -> list[str]:
        return json.decode(self.group_names, type=list[str])

    def confirm(self, account: Account, until: int) -> None:
        self.group_names = json.encode(account.groups).decode()
        self.dropped, self.confirmed_until = False, until

    def drop(self) -> None:
        self.dropped, self.refresh_token, self.check_at = True, None, None


class Claim(Struct):
    """One node's turn to ask the provider about someone."""

    handle: str
    subject: str
    refresh_token: str
    revision: int
    claimed_at: int


class Answer(Struct):
    """How a check ended. With neither `account` nor `dropped`, the provider did not say."""

    refresh_token: str
    account: Account | None = None
    dropped: bool = False


_COLUMNS = columns_of(Identity)
_SAVE = upsert_of(Identity, "identities", key="folded_handle")
_DUE = "FROM identities WHERE check_at <= ? AND issuer = ?"


def fold(handle: str) -> str:
    """Providers and harnesses differ in how they capitalise one address."""
    return handle.lower()


def why_not_a_handle(text: str) -> str | None:
    """Such a name could pass for someone else, or let one person count as two."""
    if text != text.strip():
        return "it begins or ends with a space"
    if fold(text).startswith("vigil:"):
        return "names that start with 'vigil:' are VIGIL's own"
    if not _FALSE_CAPITALS.isdisjoint(text):
        return "it has a symbol, such as the kelvin sign, in place of a letter"
    return None


def lock_identities(tx: Tx) -> None:
    tx.lock_row("SELECT format FROM vigil_meta")


def find_identity(tx: Tx, handle: str) -> Identity | None:
    row = tx.one(f"SELECT {_COLUMNS} FROM identities WHERE folded_handle = ?", fold(handle))
    return Identity(*row) if row else None


def save_identity(tx: Tx, identity: Identity) -> None:
    identity.revision = secrets.randbits(62) + 1
    tx.run(_SAVE, *astuple(identity))


def forget_identity(tx: Tx, handle: str) -> bool:
    sql = "DELETE FROM identities WHERE folded_handle = ? RETURNING 1"
    return tx.one(sql, fold(handle)) is not None


def finish_once(tx: Tx, nonce: str, life: int) -> None:
    """Refuses a step of a sign-in that has been taken before."""
    lock_identities(tx)
    require_unfinished(tx, nonce)
    tx.run("DELETE FROM finished_sign_ins WHERE expires_at <= ?", tx.now)
    tx.run("INSERT INTO finished_sign_ins VALUES (?, ?)", nonce, tx.now + life)


def require_unfinished(tx: Tx, nonce: str) -> None:
    if tx.one("SELECT 1 FROM finished_sign_ins WHERE nonce = ?", nonce):
        raise Unauthorized("this sign-in and its code were already used; start again")


def record_sign_in(
    tx: Tx, account: Account, refresh_token: str | None, check_every: int, trust_for: int
) -> None:
    lock_identities(tx)
    identity = _bound_identity(tx, account)
    identity.confirm(account, tx.now + trust_for)
    if refresh_token:  # Some providers give one only at the first sign-in.
        identity.refresh_token = tx.sealer.seal(refresh_token.encode(), _TOKEN_PURPOSE)
        identity.check_at = tx.now + check_every
    save_identity(tx, identity)


def any_check_due(tx: Tx, issuer: str) -> bool:
    return tx.one(f"SELECT 1 {_DUE} LIMIT 1", tx.now, issuer) is not None


def claim_checks(tx: Tx, issuer: str, most: int) -> list[Claim]:
    """Only this issuer's, since another's refresh token must not be shown to it."""
    lock_identities(tx)
    rows = tx.all(
        "UPDATE identities SET check_at = ? "
        f"WHERE folded_handle IN (SELECT folded_handle {_DUE} ORDER BY check_at LIMIT ?) "
        "RETURNING handle, subject, refresh_token, revision",
        *(tx.now + CLAIM_LIFE, tx.now, issuer, most),
    )
    return [
        Claim(handle, subject, _opened(tx, token), revision, tx.now)
        for handle, subject, token, revision in rows
    ]


def record_answer(tx: Tx, claim: Claim, answer: Answer, check_every: int, trust_for: int) -> None:
    lock_identities(tx)
    identity = find_identity(tx, claim.handle)
    if not (identity and identity.refresh_token):
        return
    if _opened(tx, identity.refresh_token) != claim.refresh_token:
        return  # They have signed in meanwhile, and that brought a newer token.
    identity.refresh_token = tx.sealer.seal(answer.refresh_token.encode(), _TOKEN_PURPOSE)
    identity.check_at = claim.claimed_at + check_every
    if identity.revision == claim.revision:  # Otherwise a sign-in has brought later news.
        if answer.dropped or (answer.account and fold(answer.account.handle) != fold(claim.handle)):
            identity.drop()
        elif answer.account:
            identity.confirm(answer.account, claim.claimed_at + trust_for)
    save_identity(tx, identity)


def _opened(tx: Tx, sealed: bytes) -> str:
    return tx.sealer.unseal(sealed, _TOKEN_PURPOSE).decode()


def _bound_identity(tx: Tx, account: Account) -> Identity:
    issuer, subject, handle = account.issuer, account.subject, account.handle
    known = tx.value(
        "SELECT handle FROM identities WHERE issuer = ? AND subject = ?", issuer, subject
    )
    # With a second handle, one person could approve twice, or approve what they asked for.
    if known is not None and fold(known) != fold(handle):
        raise Forbidden(
            f"your account first signed in as {known!r}, and is now named {handle!r}; to accept "
            "the new name, the server's operator runs `vigil admin unbind-handle` on the old one"
        )
    identity = find_identity(tx, handle)
    if identity is not None and known is None:
        raise Forbidden(
            f"the name {handle!r} belongs to another account, which had it first; if that was "
            "yours too, the server's operator can free it with `vigil admin unbind-handle`"
        )
    return identity or Identity(fold(handle), handle, issuer, subject)
