"""Which of an org's policies apply to which agent."""

from functools import lru_cache

from msgspec import Struct

from vigil.db.tx import Tx
from vigil.gate.policy import NO_POLICY, covers
from vigil.gate.records.policies.versions import DEFAULT_NAME, PolicyInForce, policies_in_force
from vigil.orgs.owners import agent_owners

_MOST_AGENTS = 1024
_NONE_SET = PolicyInForce(
    name=DEFAULT_NAME, digest=NO_POLICY.digest, mode="enforce", agents=(), counters={}, ledger_seq=0
)


class AgentPolicies(Struct, frozen=True):
    enforcing: tuple[PolicyInForce, ...]
    shadow: tuple[str, ...]  # The gate only notes their names.
    owner: str | None

    def judges_like(self, other: "AgentPolicies") -> bool:
        return self.enforcing == other.enforcing and self.owner == other.owner


class OrgPolicies:
    """The policies and the agents' owners, as one commit saw them. It never changes."""

    def __init__(self, policies: dict[str, PolicyInForce], owners: dict[str, str]) -> None:
        self.enforcing = [one for one in policies.values() if one.mode == "enforce"] or [_NONE_SET]
        self._shadow = [one for one in policies.values() if one.mode == "shadow"]
        self._owners = owners
        self.of = lru_cache(_MOST_AGENTS)(self._of)

    def _of(self, agent_id: str) -> AgentPolicies:
        return AgentPolicies(
            enforcing=tuple(one for one in self.enforcing if covers(one.agents, agent_id)),
            shadow=tuple(one.name for one in self._shadow if covers(one.agents, agent_id)),
            owner=self._owners.get(agent_id),
        )


def org_policies(tx: Tx, org_id: int) -> OrgPolicies:
    return OrgPolicies(policies_in_force(tx, org_id), agent_owners(tx, org_id))
