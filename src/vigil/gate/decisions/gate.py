"""Takes a tool call from the request to its decision."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol, TypeVar

from msgspec.structs import replace

from vigil.db.database import Database
from vigil.errors import Invalid, Unavailable
from vigil.gate.decisions.commit import Decision, Outdated, Submission, decide
from vigil.gate.decisions.known_agents import KnownAgents
from vigil.gate.decisions.new_action import Request, read_action
from vigil.gate.policy import NO_POLICY, Evaluator, Policy, canonical_tool
from vigil.gate.records.arguments import seal_arguments
from vigil.gate.records.conversations import conversation_hash
from vigil.gate.records.objections import Objections, seal_objections
from vigil.gate.records.policy_versions import get_policy, set_policy
from vigil.gate.reviews.waiters import Waiters
from vigil.jsontext import is_dense
from vigil.limits import ProcessorShare
from vigil.orgs.idempotency import make_ticket
from vigil.orgs.keys import Key
from vigil.times import Clock

T = TypeVar("T")

_MOST_JUDGEMENTS = 40


class Caller(Protocol):
    """A request's key, and that key's share of the server."""

    key: Key
    processor: ProcessorShare

    def start_waiting(self) -> bool:
        """False if the key may hold no more requests open."""

    def count_stored(self, size: int) -> None:
        """Charges for bytes that are stored beside the request's body."""


class Gate:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.waiters = Waiters(db)
        self._db = db
        self._evaluator = Evaluator()
        # These two are guesses, which each commit checks.
        self._policies: dict[int, Policy] = {}
        self._agents = KnownAgents(clock)
        self._loading: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def submit(self, caller: Caller, body: bytes, idempotency_key: str | None) -> Decision:
        """`body` is the JSON of a `NewAction`."""
        began, key, share = time.monotonic(), caller.key, caller.processor
        request = await self.read(caller, read_action, body, key.agent_id)
        submission = await share.run(self._submission, key, request, idempotency_key)
        for _ in range(_MOST_JUDGEMENTS):
            answer = await self._decide(submission, request, caller)
            if isinstance(answer, Outdated):
                await self._load_policy(key.org_id, answer.digest)
                continue
            is_open = answer.review in ("pending", "escalated")
            if not (is_open and request.wait and caller.start_waiting()):
                return answer
            submission.awaited = answer.action_id
            seconds = began + request.wait - time.monotonic()
            if not await self.waiters.wait(key.org_id, answer.action_id, seconds):
                return answer
        raise Unavailable("the policy or the agent's score kept changing; try again")

    async def read(self, caller: Caller, reader: Callable[..., T], body: bytes, *more: object) -> T:
        """Runs `reader` at the caller's cost, in a worker process if the body is slow to parse."""
        caller.processor.check_queue()
        if is_dense(body):
            return await self._evaluator.workers.run(caller.processor, reader, body, *more)
        return await caller.processor.run(reader, body, *more)

    async def set_policy(self, key: Key, source: bytes) -> str:
        policy = await self._evaluator.load(source)
        await self._db.write(set_policy, key, policy, source)
        self._policies[key.org_id] = policy
        return policy.digest

    async def close(self) -> None:
        await self._evaluator.close()

    def _submission(self, key: Key, request: Request, idempotency_key: str | None) -> Submission:
        sealer, call, ticket = self._db.store.sealer, request.call, None
        # Names hold no line break, so no two actions give the same text.
        names = f"{key.org_id}\n{call.agent_id}\n{call.tool}\n"
        fingerprint = sealer.fingerprint(names.encode() + call.arguments)
        if idempotency_key is not None:
            ticket = make_ticket(sealer, key, idempotency_key, fingerprint)
        conversation = None
        if request.conversation and request.conversation.id is not None:
            conversation = conversation_hash(sealer, key.org_id, request.conversation.id)
        arguments = seal_arguments(sealer, call.arguments, conversation)
        tool = canonical_tool(call.tool)
        return Submission(key, call.agent_id, tool, fingerprint, arguments, ticket, request.can_ask)

    async def _decide(
        self, submission: Submission, request: Request, caller: Caller
    ) -> Decision | Outdated:
        org_id, call, share = submission.key.org_id, request.call, caller.processor
        agent = self._agents.get(org_id, call.agent_id)
        policy = submission.policy = self._policies.get(org_id, NO_POLICY)
        bii = submission.bii = agent.bii
        if agent.refusals:
            submission.verdict, submission.retry_after = None, agent.refusals.spend(1)
        else:
            submission.verdict = await self._evaluator.judge_text(policy, call, bii, share)
        if submission.verdict and submission.verdict.status in ("ask", "hold"):
            objections = Objections(submission.verdict.objections, request.conversation)
            await share.run(self._attach, submission, objections)
        elif submission.arguments.objections:  # These are left from an earlier judgement.
            submission.arguments = replace(submission.arguments, objections=None)
            submission.coverages = {}
        if added := len(submission.arguments.objections or b""):
            caller.count_stored(added)
        answer: Decision | Outdated = await self._db.write_grouped(
            decide, org_id, submission, size=len(call.arguments) + added
        )
        collapsed = isinstance(answer, Decision) and answer.gate_status == "collapse"
        self._agents.note(org_id, call.agent_id, answer.bii, collapsed)
        return answer

    def _attach(self, submission: Submission, objections: Objections) -> None:
        sealer = self._db.store.sealer
        sealed = seal_objections(sealer, objections)
        submission.arguments = replace(submission.arguments, objections=sealed)
        submission.coverages = objections.coverages(
            sealer, submission.key.org_id, submission.agent_id, submission.policy.digest
        )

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
