"""One turn of a shadow policy. This runs in a process of its own, which never writes."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from time import monotonic

import msgspec
from msgspec import Struct

from vigil.db.sealing import Keyring, Sealer
from vigil.db.store import Store, choose_engine
from vigil.db.tx import Tx
from vigil.errors import Unavailable
from vigil.gate.policy import Assessment, CallText, Evaluator, Policy, covers
from vigil.gate.records.arguments import unseal_arguments
from vigil.gate.records.policies.versions import (
    PolicyInForce,
    policies_in_force,
    stored_document,
    version_at,
)
from vigil.gate.records.shadow_notes import pack_verdicts
from vigil.gate.shadow.backlog import RecordedCall, read_arguments, read_calls
from vigil.gate.shadow.comparing import compare_in_order
from vigil.gate.shadow.cursors import Cursor, Turn
from vigil.gate.shadow.shares import Shares
from vigil.gate.shadow.totals import SKIPPED, grown_totals
from vigil.limits import ProcessorShare
from vigil.times import Clock

TURN_SECONDS = 0.2

_MOST_COUNTER_KEYS = 200  # Each is a row that the server's writer must save.
_CALL_SECONDS = 15
_NICER_BY = 5  # This is added to the niceness that every worker has.


class Access(Struct, frozen=True):
    """What the process needs in order to read the database."""

    data_dir: Path
    database_url: str | None
    keyring: bytes  # This is the JSON of a `Keyring`.


def take_turn(access: Access, cursor: Cursor, now: int, skip_all: bool) -> Turn:
    return _judge(access).take_turn(cursor, now, skip_all)


class _Judge:
    def __init__(self, access: Access) -> None:
        os.nice(_NICER_BY)
        engine = choose_engine(access.data_dir, access.database_url, Clock(), "vigil-shadow")
        self._store = Store(engine, Sealer(msgspec.json.decode(access.keyring, type=Keyring)))
        self._connection = engine.connect()
        # The gate's own evaluator gives the same verdicts, and has workers for costly calls.
        self._evaluator = Evaluator()
        self._loop = asyncio.Runner()
        self._policy = lru_cache(maxsize=32)(self._load)
        self._shares: defaultdict[tuple[int, str], Shares] = defaultdict(Shares)

    def take_turn(self, cursor: Cursor, now: int, skip_all: bool) -> Turn:
        org_id, name = cursor.org_id, cursor.policy
        shares = self._shares[org_id, name]
        shares.move_to(now)
        with self._reading() as tx:
            version = version_at(tx, org_id, cursor.version_seq)
            calls, through_seq = read_calls(tx, cursor)
            skip_all = skip_all or _has_lost_counters(tx, cursor, version)
            wanted = [] if skip_all else [call for call in calls if _wants(version, shares, call)]
            sealed = read_arguments(tx, org_id, wanted)
        assessed: list[tuple[RecordedCall, Assessment]] = []
        if wanted:
            policy = self._policy(org_id, version.digest)
            if left := self._loop.run(self._assess(policy, wanted, sealed, shares, assessed)):
                through_seq = left.seq - 1
        passed = [call for call in calls if call.seq <= through_seq and not call.uses_release]
        covered = [call.action.id for call in passed if name in call.note.policies]
        with self._reading() as tx:
            if _has_lost_counters(tx, cursor, version):
                assessed.clear()
            judged, counters = compare_in_order(tx, org_id, version, assessed)
            comparisons = dict.fromkeys(covered, SKIPPED) | judged
            totals = grown_totals(tx, org_id, name, version.digest, comparisons)
        verdicts = {action_id: (one.status, one.rule) for action_id, one in judged.items()}
        return Turn(
            through_seq=through_seq,
            through_action_id=passed[-1].action.id if passed else cursor.through_action_id,
            verdicts=pack_verdicts(org_id, name, verdicts),
            totals=totals,
            counters=counters,
            judged=len(judged),
            skipped=len(covered) - len(judged),
        )

    async def _assess(
        self,
        policy: Policy,
        calls: list[RecordedCall],
        sealed: dict[int, bytes],
        shares: Shares,
        assessed: list[tuple[RecordedCall, Assessment]],
    ) -> RecordedCall | None:
        """Adds to `assessed` until the turn is over, and returns the first call that is left."""
        turn_ends, counter_keys = monotonic() + TURN_SECONDS, set[tuple[str, bytes]]()
        for call in calls:
            began, action = monotonic(), call.action
            if shares.refuses(call.key_name, action.agent_id, call.at):
                continue
            is_over = began > turn_ends or len(counter_keys) >= _MOST_COUNTER_KEYS
            if is_over or action.id not in sealed:
                return call
            if assessment := await self._assess_one(policy, call, sealed[action.id]):
                assessed.append((call, assessment))
                counter_keys.update((use.name, use.key) for use in assessment.counters)
            shares.charge(call.key_name, action.agent_id, monotonic() - began)
        return None

    async def _assess_one(
        self, policy: Policy, call: RecordedCall, sealed: bytes
    ) -> Assessment | None:
        _, args, context = unseal_arguments(self._store.sealer, sealed)
        action, tool = call.action, call.note.tool_as_sent or call.action.tool
        text = CallText(
            action.agent_id, tool, b"%b\n%b" % (args, context), call.at, call.note.owner
        )
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                [assessment] = await self._evaluator.assess_text(
                    [policy], text, action.bii_before, ProcessorShare()
                )
        except (Unavailable, TimeoutError):
            return None
        return assessment

    def _load(self, org_id: int, digest: str) -> Policy:
        with self._reading() as tx:
            document = stored_document(tx, org_id, digest)
        return self._loop.run(self._evaluator.load(document, run_examples=False))

    @contextmanager
    def _reading(self) -> Iterator[Tx]:
        try:
            with self._store.transaction(self._connection, write=False) as tx:
                yield tx
        finally:
            # This process can briefly outlive a killed server, whose files may then be restored.
            if self._store.engine.in_process:
                self._connection.close()


_judge = cache(_Judge)


def _has_lost_counters(tx: Tx, cursor: Cursor, version: PolicyInForce) -> bool:
    """True if a later version has dropped one of its counters, or enforces with them."""
    latest = policies_in_force(tx, cursor.org_id).get(cursor.policy)
    kept = {one.id for one in latest.counters.values()} if latest and cursor.owns_counters else ()
    return any(one.id not in kept for one in version.counters.values())


def _wants(version: PolicyInForce, shares: Shares, call: RecordedCall) -> bool:
    action = call.action
    if call.uses_release:
        concerned = bool(version.counters) and covers(version.agents, action.agent_id)
    else:
        concerned = version.name in call.note.policies
    is_erased = action.size is None
    return concerned and not (is_erased or shares.refuses(call.key_name, action.agent_id, call.at))
