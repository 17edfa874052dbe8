"""Decides whether a caller, which is a key or a signed-in person, still works.

A caller has any number of limits, each a time and a cause, and works until the first of them.
A limit may move later at any time. It may move earlier only with `Head.record_change`.
"""

from typing import Literal

from vigil.db.tx import Tx
from vigil.errors import Unauthorized
from vigil.times import format_time

Cause = Literal["disabled", "dropped", "unmapped", "demoted", "unconfirmed"]

# An SQL condition on `api_keys`, which takes the time. A suspended key is still in force.
IN_FORCE = "revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"
# Why a row of `people` is shut out of its org, or NULL.
SHUT_OUT = """CASE
    WHEN people.disabled_at IS NOT NULL THEN 'disabled'
    WHEN people.dropped THEN 'dropped'
    WHEN people.signed_in_at IS NOT NULL AND people.scopes = '' THEN 'unmapped'
END"""

_DEPENDENCIES = "dependencies JOIN people ON people.id = person_id"
# A limit that holds whatever the time is negative, and the lowest is the one to tell of.
_LIMITS = f"""(
    SELECT org_id, id AS caller_id, -3 AS ends_at, 'revoked' AS cause, NULL AS handle
    FROM api_keys WHERE revoked_at IS NOT NULL
    UNION ALL
    SELECT org_id, id, expires_at, 'expired', NULL FROM api_keys WHERE expires_at IS NOT NULL
    UNION ALL
    SELECT org_id, caller_id, -2, {SHUT_OUT}, handle FROM {_DEPENDENCIES}
    WHERE {SHUT_OUT} IS NOT NULL
    UNION ALL
    SELECT org_id, caller_id, -1, 'demoted', handle FROM {_DEPENDENCIES}
    WHERE need NOT IN ('named', 'any')
        AND ' ' || effective_scopes || ' ' NOT LIKE '% ' || need || ' %'
    UNION ALL
    SELECT org_id, caller_id, confirmed_until, 'unconfirmed', handle FROM {_DEPENDENCIES}
    WHERE need <> 'named'
) AS limits"""
# An SQL condition on `api_keys`, which every key with a row in `_LIMITS` must meet. It spares the
# others that query, which would make each read half as slow again on PostgreSQL.
HAS_LIMITS = """(revoked_at IS NOT NULL OR expires_at IS NOT NULL
    OR EXISTS (SELECT 1 FROM dependencies WHERE caller_id = api_keys.id))"""

_CAUSES = {
    "disabled": "an admin has disabled {!r}",
    "dropped": "the identity provider no longer vouches for {!r}, who must sign in again",
    "unmapped": "{!r} is in no group that has access to this org",
    "demoted": "{!r} no longer has the scope that it takes to make this key",
    "unconfirmed": (
        "the identity provider has not confirmed {!r} lately; "
        "this ends when it does, or when they sign in again"
    ),
}


class Suspended(Unauthorized):
    """The caller is known, and may work again."""


def unknown_key() -> Unauthorized:
    return Unauthorized("send a valid key as `Authorization: Bearer KEY`; it may have been revoked")


def works(caller_id: str) -> str:
    """An SQL condition on the column `caller_id`. It takes the time as its one parameter."""
    return f"NOT EXISTS (SELECT 1 FROM {_LIMITS} WHERE caller_id = {caller_id} AND ends_at <= ?)"


def why_stopped(caller_id: str) -> str:
    """An SQL expression for the cause, or NULL. It takes the time as its one parameter."""
    return (
        f"(SELECT cause FROM {_LIMITS} WHERE caller_id = {caller_id} AND ends_at <= ? "
        "ORDER BY ends_at LIMIT 1)"
    )


def require_valid(tx: Tx, caller_id: int) -> int | None:
    """Returns the caller's first limit, if it has one."""
    limit = tx.one(
        f"SELECT ends_at, cause, handle FROM {_LIMITS} WHERE caller_id = ? "
        "ORDER BY ends_at LIMIT 1",
        caller_id,
    )
    if limit is None:
        return None
    ends_at, cause, handle = limit
    if tx.now < ends_at:
        return int(ends_at)
    if cause == "revoked":
        raise unknown_key()
    if cause == "expired":
        raise Unauthorized(f"this key expired at {format_time(ends_at)}; use a new one")
    raise Suspended(f"access is suspended: {_CAUSES[cause].format(handle)}")


class Deadlines:
    """An org's first limits, for commits that cannot afford a query for each call.

    Get it with `head.cached(Deadlines)`.
    """

    def __init__(self, tx: Tx, org_id: int) -> None:
        sql = f"SELECT caller_id, min(ends_at) FROM {_LIMITS} WHERE org_id = ? GROUP BY caller_id"
        self._by_caller: dict[int, int | None] = dict(tx.all(sql, org_id))

    def refusal(self, tx: Tx, caller_id: int) -> Unauthorized | None:
        deadline = self._by_caller.get(caller_id)
        if deadline is not None and deadline <= tx.now:
            try:  # The limit may have moved since it was read.
                self._by_caller[caller_id] = require_valid(tx, caller_id)
            except Unauthorized as refusal:
                return refusal
        return None


def add_dependency(tx: Tx, caller_id: int, person_id: int, need: str) -> None:
    """The table `dependencies` explains `need`."""
    sql = "INSERT INTO dependencies VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    tx.run(sql, caller_id, person_id, need)


def inherit_dependencies(tx: Tx, key_id: int, maker_id: int) -> None:
    """Otherwise someone could outlast their access by making a key with a key."""
    for person_id, need in tx.all(
        "SELECT person_id, need FROM dependencies WHERE caller_id = ?", maker_id
    ):
        add_dependency(tx, key_id, person_id, need)
