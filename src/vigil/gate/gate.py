"""Takes a tool call from the request to its decision."""

import asyncio
import time
from collections import defaultdict
from typing import Annotated, Any

from msgspec import Meta, Struct

from vigil.db.database import Database
from vigil.errors import Forbidden, Invalid, Unavailable
from vigil.fields import Name
from vigil.gate.arguments import arguments_text, seal_arguments
from vigil.gate.decide import Decision, Outdated, Submission, decide
from vigil.gate.policies import get_policy, set_policy
from vigil.gate.policy import NO_POLICY, Call, Evaluator, Policy
from vigil.gate.waiters import Waiters
from vigil.orgs.idempotency import make_ticket
from vigil.orgs.keys import ANY_AGENT, Key

_MOST_JUDGEMENTS = 40
_MOST_KNOWN_SCORES = 10_000


class NewAction(Struct, forbid_unknown_fields=True):
    tool: Name
    args: dict[str, Any]
    context: dict[str, Any] | None = None
    agent_id: Name | None = None
    wait: Annotated[float, Meta(ge=0, le=60)] = 0


class Gate:
    def __init__(self, db: Database) -> None:
        self.waiters = Waiters(db)
        self._db = db
        self._evaluator = Evaluator()
        # Guesses, which each commit checks.
        self._policies: dict[int, Policy] = {}
        self._scores: dict[tuple[int, str], float] = {}
        self._loading: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def submit(self, key: Key, action: NewAction, idempotency_key: str | None) -> Decision:
        deadline = time.monotonic() + action.wait
        agent_id, context = _agent_id(key, action), action.context or {}
        sealer, text = self._db.store.sealer, arguments_text(action.args, context)
        # Names hold no line break, so no two actions give the same text.
        fingerprint = sealer.fingerprint(
            f"{key.org_id}\n{agent_id}\n{action.tool}\n".encode() + text
        )
        ticket = None
        if idempotency_key is not None:
            ticket = make_ticket(sealer, key, idempotency_key, fingerprint)
        call = Call(agent_id, action.tool, action.args, context)
        arguments = seal_arguments(sealer, text)
        awaited = None
        for _ in range(_MOST_JUDGEMENTS):
            policy = self._policies.get(key.org_id, NO_POLICY)
            bii = self._scores.get((key.org_id, agent_id), 1.0)
            verdict = await self._evaluator.judge(policy, call, bii)
            submission = Submission(
                key,
                agent_id,
                call.tool,
                fingerprint,
                arguments,
                ticket,
                policy,
                bii,
                verdict,
                awaited,
            )
            answer: Decision | Outdated = await self._db.write_grouped(
                decide, key.org_id, submission, size=len(text)
            )
            if answer.bii != bii:
                self._note_score(key.org_id, agent_id, answer.bii)
            if isinstance(answer, Outdated):
                await self._load_policy(key.org_id, answer.digest)
                continue
            if answer.review not in ("pending", "escalated") or not action.wait:
                return answer
            awaited = answer.action_id
            if not await self.waiters.wait(key.org_id, awaited, deadline - time.monotonic()):
                return answer
        raise Unavailable("the policy or the agent's score kept changing; try again")

    async def set_policy(self, key: Key, source: bytes) -> str:
        policy = await self._evaluator.load(source)
        await self._db.write(set_policy, key, policy, source)
        self._policies[key.org_id] = policy
        return policy.digest

    async def close(self) -> None:
        await self._evaluator.close()

    def _note_score(self, org_id: int, agent_id: str, bii: float) -> None:
        if len(self._scores) >= _MOST_KNOWN_SCORES:
            del self._scores[next(iter(self._scores))]
        self._scores[org_id, agent_id] = bii

    async def _load_policy(self, org_id: int, digest: str) -> None:
        async with self._loading[org_id]:
            if self._policies.get(org_id, NO_POLICY).digest == digest:
                return
            stored = await self._db.read(get_policy, org_id, digest)
            try:
                self._policies[org_id] = await self._evaluator.load(
                    bytes(stored.policy), run_examples=False
                )
            except Invalid as error:
                raise Unavailable(f"the stored policy cannot be loaded: {error}") from error


def _agent_id(key: Key, action: NewAction) -> str:
    if key.agent_id is None or key.agent_id == ANY_AGENT:
        if action.agent_id in (None, ANY_AGENT):
            raise Invalid('agent_id: this key is bound to "*", so each call must name its agent')
        return str(action.agent_id)
    if action.agent_id not in (None, key.agent_id):
        raise Forbidden(f"agent_id: this key acts only for {key.agent_id!r}")
    return key.agent_id
