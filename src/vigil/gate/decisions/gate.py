"""Takes a tool call from the request to its decision."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import msgspec

from vigil.db.database import Database
from vigil.errors import Unavailable
from vigil.gate.decisions.assessed import Assessed
from vigil.gate.decisions.commit import decide
from vigil.gate.decisions.known_agents import KnownAgents
from vigil.gate.decisions.known_policies import KnownPolicies
from vigil.gate.decisions.new_action import Request, read_action
from vigil.gate.decisions.submission import Decision, Outdated, Submission
from vigil.gate.policy import CallText, Evaluator, Objection, Policy, canonical_tool
from vigil.gate.records.arguments import seal_arguments
from vigil.gate.records.conversations import conversation_hash
from vigil.gate.records.objections import Objections
from vigil.gate.reviews.waiters import Waiters
from vigil.jsontext import is_dense
from vigil.limits import ProcessorShare
from vigil.orgs.idempotency import make_ticket
from vigil.orgs.keys import Key
from vigil.times import Clock

T = TypeVar("T")

_MOST_JUDGEMENTS = 40
_COUNTER_ROW_BYTES = 256  # A new row takes about this much disk, with its indexes.
_QUICK_TO_SEAL = 4096  # Timing the work on so few bytes would cost half as much as doing it.


class Caller(Protocol):
    """A request's key, and that key's share of the server."""

    key: Key
    processor: ProcessorShare

    def start_waiting(self) -> bool:
        """False if the key may hold no more requests open."""

    def count_stored(self, size: int) -> None:
        """Charges for bytes that are stored beside the request's body."""

    def reserve_stored(self, size: int) -> None:
        """Charges for rows that the call may add, however small they are."""

    def refund_stored(self, size: int) -> None: ...


class Gate:
    def __init__(self, db: Database, clock: Clock) -> None:
        self.waiters = Waiters(db)
        self._db = db
        self._clock = clock
        self._evaluator = Evaluator()
        # These two are guesses, which each commit checks.
        self._policies: defaultdict[int, KnownPolicies] = defaultdict(KnownPolicies)
        self._agents = KnownAgents(clock)

    async def submit(self, caller: Caller, body: bytes, idempotency_key: str | None) -> Decision:
        """`body` is the JSON of a `NewAction`."""
        began, key, share = time.monotonic(), caller.key, caller.processor
        request = await self.read(caller, read_action, body, key.agent_id)
        if len(body) <= _QUICK_TO_SEAL:
            submission = self._submission(key, request, idempotency_key)
        else:
            submission = await share.run(self._submission, key, request, idempotency_key)
        for _ in range(_MOST_JUDGEMENTS):
            answer = await self._decide(submission, request.call, caller)
            if isinstance(answer, Outdated):
                await self._catch_up(key.org_id, submission.agent_id, answer)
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

    async def load_policy(self, org_id: int, source: bytes) -> Policy:
        """Compiles a policy that is about to be pushed, and runs its examples."""
        policy = self._policies[org_id].last_pushed = await self._evaluator.load(source)
        return policy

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
        return Submission(
            key=key,
            agent_id=call.agent_id,
            tool=canonical_tool(call.tool),
            tool_as_sent=call.tool,
            fingerprint=fingerprint,
            arguments=arguments,
            conversation=request.conversation,
            ticket=ticket,
            can_ask=request.can_ask,
            requester=request.requester,
        )

    async def _decide(
        self, submission: Submission, call: CallText, caller: Caller
    ) -> Decision | Outdated:
        org_id, share = submission.key.org_id, caller.processor
        agent, known = self._agents.get(org_id, call.agent_id), self._policies[org_id]
        policies = known.in_force.of(call.agent_id)
        submission.assessed, quoted, rows = None, 0, 0
        if agent.refusals:
            submission.retry_after = agent.refusals.spend(1)
        elif (compiled := known.compiled(policies)) is not None:
            call.now, call.owner = self._clock.now(), policies.owner
            found = await self._evaluator.assess_text(compiled, call, agent.bii, share)
            bii = agent.bii if any(policy.reads_bii for policy in compiled) else None
            assessed = submission.assessed = Assessed(policies, bii, submission.tool, found)
            if rows := assessed.prepare(self._db.store.sealer, org_id):
                caller.reserve_stored(rows * _COUNTER_ROW_BYTES)
            if objections := _quoting(assessed.possible_objections()):
                quoted = await share.run(self._cover, submission, assessed, objections)
                caller.count_stored(quoted)
        size = len(call.arguments) + quoted + rows * _COUNTER_ROW_BYTES
        answer: Decision | Outdated = await self._db.write_grouped(
            decide, org_id, submission, size=size
        )
        if rows:
            caller.refund_stored((rows - submission.new_counter_rows) * _COUNTER_ROW_BYTES)
        collapsed = isinstance(answer, Decision) and answer.gate_status == "collapse"
        self._agents.note(org_id, call.agent_id, answer.bii, collapsed)
        return answer

    def _cover(self, submission: Submission, assessed: Assessed, found: list[Objection]) -> int:
        """Fills in `coverages`, and returns how many bytes the objections would take."""
        objections = Objections(tuple(found), submission.conversation)
        sealer, org_id = self._db.store.sealer, submission.key.org_id
        assessed.coverages = objections.coverages(sealer, org_id, submission.agent_id)
        return len(msgspec.json.encode(objections))

    async def _catch_up(self, org_id: int, agent_id: str, outdated: Outdated) -> None:
        known = self._policies[org_id]
        known.note(outdated.policies)
        for policy in outdated.policies.of(agent_id).enforcing:
            await known.compile(self._db, self._evaluator, org_id, policy)


def _quoting(objections: Sequence[Objection]) -> list[Objection]:
    """Those that could ask or hold the call, and that have a text which comes from it."""
    return [one for one in objections if (one.part or one.grant) and one.status in ("ask", "hold")]
