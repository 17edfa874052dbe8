"""The fields of a policy. A new one goes last and has a default, so that digests stay the same."""

from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from vigil.gate.policy.model import Mode, Quorum, Status

JSON = msgspec.json.Encoder(decimal_format="number", order="deterministic")

UNNAMED_AGENT = "example"

Default = Literal[Status, "abstain"]
DEFAULTS: tuple[Default, ...] = get_args(Default)


class Counter(Struct, omit_defaults=True):
    when: str = "true"
    add: str = "1"
    per: str = "org"
    over: str = ""


class Rule(Struct, omit_defaults=True):
    id: str
    when: str
    then: Status
    reason: str = ""
    grant: str = ""
    review: Quorum | None = None


class Example(Struct, omit_defaults=True):
    """One call, or a sequence of `calls` and the fields that they share."""

    tool: str | None = None
    expect: Default | None = None
    args: dict[str, Any] = {}
    context: dict[str, Any] = {}
    agent_id: str = UNNAMED_AGENT
    bii: Any = 1
    rule: str | None = None
    owner: str | None = None
    counters: dict[str, Any] = {}
    now: str | None = None
    after: str | None = None
    calls: list[dict[str, Any]] = []


class Document(Struct, omit_defaults=True):
    default: Default
    hold_timeout: str
    lists: dict[str, list[Any]]
    rules: list[Rule]
    examples: list[Example]
    shell: dict[str, str] = {}  # Each tool has the argument that holds its shell text.
    files: dict[str, dict[str, str]] = {}  # Each tool has what it does with each argument.
    grant: str = ""
    agents: list[str] = []  # Without any, the policy covers every agent.
    mode: Mode = "enforce"
    counters: dict[str, Counter] = {}
    review: Quorum | None = None
