"""Policies that use `shell`, `files`, `ask` and `grant`."""

import pytest

from vigil.errors import Invalid
from vigil.gate.policy import Call, Objection
from vigil.gate.policy.cel.runtime import BRIEF

POLICY = b"""
default: ask
grant: '"running " + command.program'
shell: {Bash: command}
files: {Read: {path: read}, apply_patch: {command: patch}}
lists: {secrets: ['/\\.env$', '\\.pem$']}
rules:
  - {id: plain, when: 'command.name in ["ls", "cat"]', then: pass}
  - {id: tools, when: 'tool in ["Read", "apply_patch"]', then: pass}
  - id: comments
    when: command.program == "gh" && command.args[0] == "pr" && command.args[1] == "comment"
    then: hold
    grant: '"commenting on pull request " + command.args[2]'
  - {id: outside, when: '!file.inside', then: ask, grant: 'file.path.find("^.*/")'}
  - {id: secrets, when: file.path.matches(lists.secrets), then: hold}
  - {id: no-dd, when: command.program == "dd", then: deny, grant: '"never offered"'}
  - {id: loud, when: has(args.loud), then: alert}
"""


@pytest.fixture
async def judge(evaluator):
    policy = await evaluator.load(POLICY)

    async def judge(tool="Bash", **args):
        return await evaluator.judge(policy, Call("a", tool, args, {"cwd": "/repo"}), 1.0)

    return judge


@pytest.mark.parametrize(
    ("text", "status", "rule"),
    [
        ("ls | cat", "pass", "plain"),
        ("ls; make", "ask", None),
        ("./ls", "ask", None),
        ("# nothing", "ask", None),
        ("ls $(gh pr comment 7)", "hold", "comments"),
        ("cat a.pem", "hold", "secrets"),
        ("gh pr comment 7; $x; sudo dd", "deny", "no-dd"),
    ],
)
async def test_the_strictest_part_decides(judge, text, status, rule):
    verdict = await judge(command=text)
    assert (verdict.status, verdict.rule) == (status, rule)


async def test_every_rule_that_asks_or_holds_is_listed_with_its_part_and_grant(judge):
    verdict = await judge(command="ls && gh pr comment 7 -b secret | less /etc/hosts")
    assert verdict.objections == (
        Objection(
            "hold", "comments", False, "gh pr comment 7 -b secret", "gh pr comment",
            "commenting on pull request 7",
        ),
        Objection("ask", "outside", False, "less /etc/hosts", "less", "/etc/"),
        Objection("ask", None, False, "less /etc/hosts", "less", "running less"),
    )  # fmt: skip
    assert "secret" not in verdict.reason


@pytest.mark.parametrize(
    ("args", "rule", "failed"),
    [
        ({"command": "gh pr comment"}, "comments", False),
        ({"command": "gh"}, "comments", True),
        ({"command": "$x"}, None, True),
        ({"command": "ls 'a"}, None, True),
        ({"command": "ls;" * 300_000}, None, True),
        ({"command": ["ls"]}, None, True),
        ({}, None, True),
    ],
)
async def test_a_failure_holds_and_offers_no_grant(judge, args, rule, failed):
    verdict = await judge(**args)
    assert verdict.status == "hold"
    assert [(o.rule, o.failed, o.grant) for o in verdict.objections] == [(rule, failed, None)]


async def test_a_deny_offers_no_grant(judge):
    assert [each.grant for each in (await judge(command="dd")).objections] == [None]


async def test_a_rule_on_the_call_applies_to_every_part(judge):
    assert (await judge(command="make; less", loud=True)).status == "alert"
    assert (await judge(command="", loud=True)).status == "ask"
    assert (await judge(command="$x", loud=True)).status == "hold"


async def test_a_rule_on_commands_is_skipped_on_other_tools(judge):
    assert (await judge("pay", command="dd")).objections == (Objection("ask", None),)


async def test_each_file_of_a_patch_is_judged(judge):
    patch = "*** Add File: a\n+x\n*** Update File: /x/b\n*** Move to: /y/c\n*** Delete File: .env"
    verdict = await judge("apply_patch", command=patch)
    found = [(each.rule, each.grant) for each in verdict.objections]
    assert found == [("secrets", None), ("outside", "/x/"), ("outside", "/y/")]
    assert (await judge("Read", path="a")).status == "pass"
    assert (await judge("Read", path=7)).status == "hold"


async def test_a_long_script_is_judged_whole_by_a_worker(evaluator, judge):
    text = "".join(f"cat f{n}\n" for n in range(400)) + "dd"
    policy = await evaluator.load(POLICY)
    assessment, complete = policy.assess(Call("a", "Bash", {"command": text}, {}), 1.0, BRIEF)
    verdict = assessment.settle({})
    assert (verdict.status, complete) == ("hold", False)
    assert (await judge(command=text)).status == "deny"


async def test_objections_past_the_limit_keep_their_rule_and_lose_their_grant(judge):
    verdict = await judge(command="".join(f"gh pr comment {n};" for n in range(150)) + "make")
    assert verdict.objections[100:] == (Objection("hold", "comments"), Objection("ask", None))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("shell: [Bash]", "line 1: shell must be written as in"),
        ("files: {Read: {path: raed}}", "did you mean 'read'"),
        ("rules: [{id: a, when: command.program == 'a', then: ask}]", "name the shell's tool"),
        ("shell: {B: c}\nrules: [{id: a, when: command.prog == 'a', then: ask}]", "'program'"),
        ("shell: {B: c}\nrules: [{id: a, when: file.inside, then: pass}]", "only restricts"),
        ("shell: {B: c}\nrules: [{id: a, when: true, then: ask, grant: file.path}]", "not judged"),
        ("default: ask\ngrant: tol", "line 2: grant: unknown variable 'tol'"),
    ],
)
async def test_mistakes_are_refused_on_load(evaluator, source, message):
    with pytest.raises(Invalid, match=message):
        await evaluator.load(source.encode())


async def test_a_loop_may_still_call_its_variable_file_or_command(one_rule):
    when = 'args.a.exists(file, file == "x") && args.a.exists(command, command == "x")'
    assert (await one_rule(when, {"a": ["x"]}, then="pass")).rule == "only"


async def test_a_policy_without_the_new_fields_keeps_its_released_digest(evaluator):
    policy = await evaluator.load(b"rules: [{id: a, when: tool == 'a', then: pass}]")
    assert policy.digest == (
        "sha256:dcad3809b6345e9f1b8cbf9a41f02b71c6789b588de151bed12fc817446179db"
    )
