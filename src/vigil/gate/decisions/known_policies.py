"""The policies that this node last saw in force, and those of them that it has compiled."""

import asyncio

from vigil.db.database import Database
from vigil.errors import Invalid, Unavailable
from vigil.gate.decisions.org_policies import AgentPolicies, OrgPolicies
from vigil.gate.policy import NO_POLICY, Evaluator, Policy
from vigil.gate.records.policies.versions import PolicyInForce, stored_document


class KnownPolicies:
    """One org's. A policy is compiled at the first call that it covers, and troubles no other."""

    def __init__(self) -> None:
        self.in_force = OrgPolicies({}, {})
        self.last_pushed: Policy | None = None  # This spares compiling it a second time.
        self._compiled = {NO_POLICY.digest: NO_POLICY}
        self._compiling: dict[str, asyncio.Lock] = {}

    def compiled(self, policies: AgentPolicies) -> list[Policy] | None:
        """None unless every one of them is compiled."""
        try:
            return [self._compiled[one.digest] for one in policies.enforcing]
        except KeyError:
            return None

    def note(self, in_force: OrgPolicies) -> None:
        if in_force is not self.in_force:
            self.in_force = in_force
            kept = {NO_POLICY.digest, *(one.digest for one in in_force.enforcing)}
            self._compiled = {
                digest: one for digest, one in self._compiled.items() if digest in kept
            }
            self._compiling = {d: turn for d, turn in self._compiling.items() if d in kept}
            if self.last_pushed and self.last_pushed.digest in kept:
                self._compiled.setdefault(self.last_pushed.digest, self.last_pushed)

    async def compile(
        self, db: Database, evaluator: Evaluator, org_id: int, policy: PolicyInForce
    ) -> None:
        async with self._compiling.setdefault(policy.digest, asyncio.Lock()):
            if policy.digest in self._compiled:
                return
            document = await db.read(stored_document, org_id, policy.digest)
            try:
                self._compiled[policy.digest] = await evaluator.load(document, run_examples=False)
            except Invalid as error:
                problem = f"the stored policy cannot be loaded: {policy.name}: {error}"
                raise Unavailable(problem) from error
