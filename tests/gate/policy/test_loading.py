import json

import pytest

from vigil.errors import Invalid

POLICY = """\
default: hold
lists: {countries: [no, 010, "é😀", 1.5]}
rules:
  - id: reads
    when: tool.startsWith("get_") && args.to in lists.countries
    then: pass
"""
RELAID = """\
# A comment.
rules:
- then: pass
  when: |
    tool.startsWith( "get_" )  // why
      && args.to in lists.countries
  id: 'reads'
lists:
  countries: ["no", '010', é😀, 1.5]
hold_timeout: 60m
"""


@pytest.mark.parametrize(
    "source", [RELAID, POLICY.replace("\n", "\r\n"), "\ufeff" + POLICY, "---\n" + POLICY]
)
async def test_layout_leaves_the_digest_alone(evaluator, source):
    expected = await evaluator.load(POLICY.encode())
    assert (await evaluator.load(source.encode())).digest == expected.digest


async def test_the_document_is_json_that_loads_to_the_same_digest(evaluator):
    policy = await evaluator.load(POLICY.encode())
    document = json.loads(policy.document)
    assert document["lists"] == {"countries": ["no", "010", "é😀", 1.5]}
    for source in (policy.document, json.dumps(document, indent="\t").encode()):
        assert (await evaluator.load(source)).digest == policy.digest
    assert (await evaluator.load(POLICY.replace("get_", "got_").encode())).digest != policy.digest


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ('tol == "x"', "did you mean 'tool'"),
        ('false && tool.startswith("x")', "did you mean 'startsWith'"),
        ("args.to in lists.payes", "unknown list 'payes'"),
        ('tool.matches("(")', "bad regular expression"),
        ("lists.patterns.exists(p, tool.matches(p))", "bad regular expression"),
        ('tool.matches("\\d")', 'r"..."'),
        ("tool == \u201cx\u201d", "straight quotes"),
        ('tool = "x"', "=="),
        ("host()", "takes 1"),
        ("args.l.exists(x, x) && x", "unknown variable 'x'"),
        ("_read(0)", "unknown function"),
        ('tool.name == "x"', "no fields"),
        ("args.n == 99999999999999999999", "out of range"),
        pytest.param("(" * 999 + "true" + ")" * 999, "nested", id="deep"),
        pytest.param("1" + "+1" * 999, "nested", id="long"),
    ],
)
async def test_a_bad_rule_is_refused_by_line_and_name(evaluator, when, cause):
    source = f"lists: {{patterns: ['[']}}\nrules:\n- id: mine\n  when: '{when}'\n  then: deny\n"
    with pytest.raises(Invalid, match=r"^line 4: rule 'mine': ") as refusal:
        await evaluator.load(source.encode())
    assert cause in str(refusal.value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "is empty"),
        ("default: pass\ndefault: hold", "line 2: 'default' is given twice"),
        ('{"default": "pass", "default": "hold"}', "given twice"),
        ("default:\xa0hold\nrules: []", "NO-BREAK SPACE"),
        ("```yaml\ndefault: hold\n```", "Markdown fence"),
        ("default: allow", "must be one of"),
        ("rule: []", "did you mean 'rules'"),
        ("hold_timeout: 60", "not a duration"),
        ("rules:\n\t- id: a", "line 2: .*tabs"),
        ("rules:\n- id: a\n  when: ! has(args.x)\n  then: pass", "line 3: .*tag"),
        ("rules:\n- {id: a, then: pass}", "rule 'a': when is missing"),
        ("rules:\n" + "- {id: a, when: true, then: pass}\n" * 2, "line 3: .*same id"),
        ("lists: {a: [\u201cx\u201d]}", "QUOTATION MARK"),
        ("lists: {a: [123456789012345678901234]}", "quote it"),
        ("default: pass\n---\ndefault: hold", "second YAML document"),
        ("examples:\n- {tool: t, expect: pass}", "line 2: example 1: expected pass, got hold"),
        pytest.param(BOMB, "aliases expanded", id="aliases"),
        pytest.param("[" * 9999, "nest", id="deep"),
        pytest.param("#" * 2_000_000, "1 MiB", id="large"),
    ],
)
async def test_a_bad_file_is_refused_with_its_cause(evaluator, source, cause):
    with pytest.raises(Invalid, match=cause):
        await evaluator.load(source.encode())
