"""Decisions a second, each on the record before it is answered."""

import itertools
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from benchmarks.harness.load import Connection, connections, flat_out
from benchmarks.harness.processes import BenchmarkError
from benchmarks.scenarios.base import Figure, Plan
from benchmarks.systems.own import Vigil

AGENTS = 8
DISTINCT_CALLS = 5000
RULES_PER_TEAM = 10
PAYEES = [f"supplier-{number}" for number in range(20)]


def measure(rules: int) -> str:
    return f"Gate passes/s, {rules} rules"


def team_rules(team: str) -> list[dict[str, str]]:
    """Ten rules about one team's tools. Most read arguments; three are not tied to one tool."""
    pay, mail, write = (f'tool == "{team}_{name}"' for name in ("pay", "send_email", "write_file"))
    rules = {
        "reads": (f'tool.startsWith("{team}_get_") || tool.startsWith("{team}_list_")', "pass"),
        "small-payment": (f"{pay} && args.to in lists.payees && args.amount <= 1000", "pass"),
        "large-payment": (f"{pay} && args.amount > 50000", "deny"),
        "inside-mail": (f'{mail} && args.to.all(to, lower(to).endsWith("@example.com"))', "pass"),
        "key-in-mail": (f'{mail} && args.body.matches("(?i)api[_-]?key|password")', "hold"),
        "workspace": (f'{write} && normpath(args.path).startsWith("/srv/{team}/")', "pass"),
        "known-site": (f'tool == "{team}_fetch" && host(args.url) in lists.sites', "pass"),
        "secrets": (f'has(args.path) && normpath(args.path).startsWith("/etc/{team}/")', "deny"),
        "production": (f'has(context.cwd) && context.cwd.startsWith("/prod/{team}")', "alert"),
        "bad-record": (f'bii < 0.3 && agent_id.startsWith("{team}-")', "collapse"),
    }
    return [
        {"id": f"{team}-{name}", "when": when, "then": then} for name, (when, then) in rules.items()
    ]


def policy(teams: list[str]) -> dict[str, Any]:
    return {
        "default": "hold",
        "lists": {"payees": PAYEES, "sites": ["docs.example.com", "status.example.com"]},
        "rules": [rule for team in teams for rule in team_rules(team)],
    }


def passing_call(team: str, chance: random.Random) -> dict[str, Any]:
    number = chance.randrange(10**6)
    text = f"Invoice {number} is attached, and is due at the end of the month. " * chance.randint(
        1, 6
    )
    calls: dict[str, dict[str, Any]] = {
        "get_invoice": {"id": number},
        "list_orders": {"status": "open", "page": number % 40},
        "pay": {"to": chance.choice(PAYEES), "amount": number % 1000, "memo": f"Invoice {number}"},
        "send_email": {"to": [f"Desk{number}@example.com", "on-call@example.com"], "body": text},
        "write_file": {"path": f"/srv/{team}/tmp/../reports/{number}.md", "content": text},
        "fetch": {"url": f"https://docs.example.com/guide/{number}?lang=en"},
    }
    tool, args = chance.choice(list(calls.items()))
    context = {"cwd": f"/srv/{team}", "conversation": f"c-{number % 500}"}
    return {"tool": f"{team}_{tool}", "args": args, "context": context}


def passes(requests: Iterator[bytes]) -> Callable[[Connection], Awaitable[None]]:
    async def decide(connection: Connection) -> None:
        answer = await connection.submit(next(requests))
        if b'"gate_status":"pass"' not in answer.body:
            raise BenchmarkError(f"a call that should pass got {answer}")

    return decide


async def decisions(rules: int, vigil: Vigil, plan: Plan) -> AsyncIterator[Figure]:
    teams = [f"team{number}" for number in range(rules // RULES_PER_TEAM)]
    await vigil.api.call("PUT", "/policy", policy(teams))
    agents = [await vigil.server.agent(f"{teams[i % len(teams)]}-{i}") for i in range(AGENTS)]
    chance = random.Random(0)
    calls = [passing_call(chance.choice(teams), chance) for _ in range(DISTINCT_CALLS)]
    requests = itertools.cycle(
        [bytes(chance.choice(agents).request("POST", "/actions", call)) for call in calls]
    )
    decide = passes(requests)
    async with connections(vigil.urls) as pool:
        await flat_out(pool, 0.3, decide)
        began = time.perf_counter()
        count = await flat_out(pool, plan.seconds, decide)
        yield Figure(measure(rules), count / (time.perf_counter() - began))
