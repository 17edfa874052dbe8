"""What judging a call costs, beside evaluating every rule: `python -m benchmarks.policy`."""

import asyncio
import json
from contextlib import suppress
from time import process_time

from vigil.gate.policy import Call, Evaluator
from vigil.gate.policy.native import cel

CONDITIONS = [
    "args.to in lists.payees && args.amount <= 1000",
    'args.note.matches("(?i)password|secret")',
    "args.amount > 5000",
    "true",
]
ARGS = {"to": "payee-7", "amount": 25, "note": "Rent for the month of March"}


async def measure(evaluator, count, listed):
    lists = {"payees": [f"payee-{n}" for n in range(listed)]}
    rules = [
        {"id": f"r{n}", "when": f'tool == "t{n // 2}" && {CONDITIONS[n % 4]}', "then": "alert"}
        for n in range(count)
    ]
    policy = await evaluator.load(json.dumps({"lists": lists, "rules": rules}).encode())
    calls = [Call("agent", f"t{n % 5}", ARGS, {}) for n in range(20_000)]
    start = process_time()
    for call in calls:
        await evaluator.judge(policy, call, 1.0)
    judged = (process_time() - start) / len(calls)

    programs = [cel.compile(rule["when"]) for rule in rules]
    start = process_time()
    for call in calls[:100]:
        context = cel.Context({"tool": call.tool, "args": call.args, "lists": lists})
        for program in programs:
            with suppress(Exception):
                program.execute(context)
    plain = (process_time() - start) / 100
    print(f"{count:5} {listed:7} {judged * 1e6:9.1f} {plain * 1e6:9.0f} {plain / judged:6.0f}x")


async def main():
    evaluator = Evaluator()
    print("rules  listed  judge µs  plain µs   ratio")
    for count, listed in [(10, 10), (100, 10), (1000, 10), (100, 10_000)]:
        await measure(evaluator, count, listed)
    await evaluator.close()


if __name__ == "__main__":
    asyncio.run(main())
