import pytest

from vigil.gate import policy

pytestmark = pytest.mark.one_engine

DOTTED, UNDERSCORED, OTHER = "mcp__bank__admin.wipe", "mcp__bank__admin_wipe", "mcp__bank__get_sum"
LISTS = {"dotted": [DOTTED], "underscored": [UNDERSCORED], "prefixes": ["mcp__bank__admin."]}
WHOLE_NAMES = [
    f'tool == "{DOTTED}"',
    f'"{UNDERSCORED}" == tool',
    f'lower(tool) in ["{DOTTED}"]',
    f'tool in {{"{DOTTED}": 1}}',
    "tool in lists.dotted",
    "tool in lists.underscored",
    "lists.dotted.exists(name, name == tool)",
    'tool.endsWith("_wipe")',
]
DOTTED_PARTS = [
    'tool.startsWith("mcp__bank__admin.")',
    'tool.endsWith(".wipe")',
    'tool.contains("admin.")',
    r'tool.matches(r"(?i:ADMIN)\.[a-z]{1,9}$")',
    'tool.matches("admin[.]wipe")',
    "lists.prefixes.exists(prefix, tool.startsWith(prefix))",
]


def statuses(submit):
    return [submit(tool)["gate_status"] for tool in (DOTTED, UNDERSCORED, OTHER)]


def test_canonical_tool():
    assert policy.canonical_tool("mcp__my bank__a.b-é😀") == "mcp__my_bank__a_b-___"
    assert policy.canonical_tool("files.read") == "files.read"


def test_a_deny_rule_in_either_spelling_stops_both(decide):
    for when in [*WHOLE_NAMES, *DOTTED_PARTS, f'tool + "!" == "{UNDERSCORED}!"']:
        submit = decide("pass", (when, "deny"), lists=LISTS)
        assert statuses(submit) == ["deny", "deny", "pass"], when
    assert submit(DOTTED)["reason"].startswith(f"{UNDERSCORED}: ")


def test_an_exception_to_a_pass_rule_covers_both_spellings(decide):
    for when in [*WHOLE_NAMES, *DOTTED_PARTS, f'!(tool != "{DOTTED}")']:
        submit = decide("deny", (f"!({when})", "pass"), lists=LISTS)
        assert statuses(submit) == ["deny", "deny", "pass"], when


@pytest.mark.parametrize(
    ("default", "form", "then"), [("deny", "{}", "pass"), ("pass", "!({})", "deny")]
)
def test_a_dotted_part_of_a_name_allows_only_what_has_the_dot(decide, default, form, then):
    for when in WHOLE_NAMES + DOTTED_PARTS:
        submit = decide(default, (form.format(when), then), lists=LISTS)
        through_the_hook = "pass" if when in WHOLE_NAMES else "deny"
        assert statuses(submit) == ["pass", through_the_hook, "deny"], when


@pytest.mark.parametrize("when", ['tool.contains(".")', f'tool + "!" == "{DOTTED}!"'])
def test_a_rule_that_needs_the_dot_still_sees_it(decide, when):
    assert statuses(decide("pass", (when, "deny"))) == ["deny", "pass", "pass"]
