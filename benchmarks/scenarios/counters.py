"""What counters and several policies cost. Each is a ratio between turns on one running server."""

import itertools
import random
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from benchmarks.harness.api import Api
from benchmarks.harness.load import Connection, connections, flat_out
from benchmarks.scenarios import gate
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.systems.own import Vigil

TURNS = 8


def policy(budget: dict[str, str] | None) -> dict[str, Any]:
    """Both kinds have the same rules, except that one checks a sum and the other a single call."""
    document = gate.policy(["team"])
    spent = "args.amount"
    if budget:
        counter = {"when": 'tool == "team_pay"', "add": "args.amount"}
        document["counters"], spent = {"spent": counter | budget}, "counters.spent + args.amount"
    over_budget = f'tool == "team_pay" && {spent} > 1000000000'
    document["rules"].append({"id": "budget", "when": over_budget, "then": "deny"})
    return document


def payments(agent: Api) -> Iterator[bytes]:
    calls = (
        {"tool": "team_pay", "args": {"to": gate.PAYEES[0], "amount": cents / 100}}
        for cents in range(1, 1001)
    )
    return itertools.cycle([bytes(agent.request("POST", "/actions", call)) for call in calls])


async def one_counter(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    budgets = {"plain": None, "counted": {"per": "agent", "over": "24h"}}
    agents = [await _covered(vigil, name, [policy(one)]) for name, one in budgets.items()]
    async with connections(vigil.urls) as pool:
        plain, counted = await _rates(pool, plan, [payments(agent) for agent in agents])
    yield Figure("Passes/s, one agent", plain)
    yield Figure("Passes/s, one agent on one counter", counted)
    yield Figure("One counter ÷ none", counted / plain)


async def old_counter(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    """The window is a little longer than the filling, so the old row has many buckets."""
    document = policy({"per": "agent", "over": "15m"})
    await _covered(vigil, "aging", [document])
    old, new = [payments(await vigil.server.agent(f"aging-{age}")) for age in ("old", "new")]
    async with connections(vigil.urls) as pool:
        behind = 0
        while behind < plan.counted_calls:
            behind += await flat_out(pool, 0.2, gate.passes(old))
        new_rate, old_rate = await _rates(pool, plan, [new, old])
    yield Figure("Passes/s, a new counter", new_rate)
    yield Figure(f"Passes/s, a counter with {plan.counted_calls:,} calls", old_rate)
    yield Figure("Old counter ÷ new", old_rate / new_rate)


async def ten_policies(vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    """The same hundred rules are in one policy, or in a team's own and nine baselines."""
    teams = [f"team{number}" for number in range(10)]
    baselines = [gate.policy([team]) | {"default": "abstain"} for team in teams[1:]]
    layouts = {"joined": [gate.policy(teams)], "split": [gate.policy(teams[:1]), *baselines]}
    chance = random.Random(0)
    calls = [gate.passing_call(teams[0], chance) for _ in range(gate.DISTINCT_CALLS)]
    agents = [await _covered(vigil, name, documents) for name, documents in layouts.items()]
    loads = [
        itertools.cycle([bytes(agent.request("POST", "/actions", call)) for call in calls])
        for agent in agents
    ]
    async with connections(vigil.urls) as pool:
        one, ten = await _rates(pool, plan, loads)
    yield Figure("Passes/s, 100 rules in one policy", one)
    yield Figure("Passes/s, 100 rules in ten policies", ten)
    yield Figure("Ten policies ÷ one", ten / one)


async def _covered(vigil: Vigil, name: str, documents: list[dict[str, Any]]) -> Api:
    """An agent that these policies cover, and no others."""
    for earlier in (await vigil.api.call("GET", "/policies"))["items"]:
        if earlier["name"] == "default":
            await vigil.api.call("DELETE", "/policy")
    for number, document in enumerate(documents):
        covering = document | {"agents": [f"{name}*"]}
        await vigil.api.call("PUT", f"/policy?name={name}-{number}", covering)
    return await vigil.server.agent(name)


async def _rates(
    pool: Sequence[Connection], plan: Plan, loads: Sequence[Iterator[bytes]]
) -> list[float]:
    """The loads take short turns, so that a noisy moment or a growing database hits all alike."""
    counts, seconds = [0] * len(loads), [0.0] * len(loads)
    for load in loads:
        await flat_out(pool, 0.2, gate.passes(load))
    for turn in range(TURNS):
        for at in sorted(range(len(loads)), reverse=turn % 2 == 1):
            began = time.perf_counter()
            counts[at] += await flat_out(pool, plan.seconds / TURNS, gate.passes(loads[at]))
            seconds[at] += time.perf_counter() - began
    return [count / spent for count, spent in zip(counts, seconds, strict=True)]
