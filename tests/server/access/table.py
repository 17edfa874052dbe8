"""Who may use each route and page, and what each of them may learn.

A new route or page needs a row here. The rows run in order, so those that change things come last.
"""

from typing import NamedTuple

from tests.server.access.world import MEMBER, TEAM_POLICY

UNKNOWN = {"nobody", "expired"}
OTHER = {"other-org"}  # This is an admin there.
ADMINS = {"admin", "signed-in-admin"} | OTHER
REVIEWERS = {"review", "signed-in-review"} | ADMINS
READERS = {"read", "read+member"} | REVIEWERS
ONLY_MEMBERS = {"member", "signed-in-member"}
MEMBERS = {"read+member"} | ONLY_MEMBERS  # They are all one person, who is in the group `finance`.
AGENT, ANY_AGENT, TEAM = {"agent"}, {"any-agent"}, {"policy"}  # `agent` is the member's own.
SIGNED_IN = {"signed-in-member", "signed-in-review", "signed-in-admin"}
NO_CONSOLE = {"publish"} | AGENT | ANY_AGENT
KNOWN = READERS | MEMBERS | TEAM | NO_CONSOLE
EVERYONE = KNOWN | UNKNOWN

# No reply may show a mark to anyone else, and none to another org.
MAY_LEARN = {
    "own_agent": READERS | MEMBERS | ANY_AGENT | AGENT,
    "own_call": READERS | MEMBERS | ANY_AGENT | AGENT,
    "named_agent": READERS | MEMBERS | ANY_AGENT,
    "named_call": READERS | MEMBERS | ANY_AGENT,
    "unnamed_call": READERS | ANY_AGENT,
    "others_agent": READERS | ANY_AGENT,
    "others_call": READERS | ANY_AGENT,
    "own_args": REVIEWERS | MEMBERS,
    "named_args": REVIEWERS | MEMBERS,
    "unnamed_args": REVIEWERS,
    "others_args": REVIEWERS,
    "own_grant": REVIEWERS | MEMBERS,
    "others_grant": REVIEWERS,
    "key_own": READERS | MEMBERS | AGENT,
    "key_others": READERS,  # The ledger names every key.
    "other_person": READERS,
    "team_policy": READERS | TEAM,
    "org_policy": READERS | MEMBERS | ANY_AGENT,  # A hold names the policy that held it.
    "org_webhook": READERS,
}
HOLDS = "own_call named_call unnamed_call others_call"
CALLS = f"{HOLDS} own_args named_args unnamed_args others_args"


class Row(NamedTuple):
    """Whoever is not `allowed` gets 403, or 401 if they are unknown."""

    request: str
    allowed: set
    not_found: set = frozenset()  # These get 404, whether or not they are allowed.
    body: object = None
    shows: str = ""  # Each of these marks must reach all who are allowed and may learn it.
    hides: tuple = ((), "")  # These principals must not be shown these marks, either.
    counts: str = ""  # This pattern finds how many of `shows` the reply says that there are.


def action_rows(path, allowed, marks="{0}_call {0}_args"):
    """One row for each of the four ways in which a hold can stand to the member."""
    hidden_from = {
        "own": set(),
        "named": AGENT,
        "unnamed": AGENT | ONLY_MEMBERS,
        "others": AGENT | ONLY_MEMBERS,
    }
    return [
        Row(
            f"GET {path % f'{{{name}}}'}",
            allowed,
            (OTHER | who) & allowed,
            shows=marks.format(name),
        )
        for name, who in hidden_from.items()
    ]


SEE_CALLS = READERS | MEMBERS
LIST_CALLS = SEE_CALLS | AGENT | ANY_AGENT
DECIDE = REVIEWERS | MEMBERS
MAKE_KEYS = ADMINS | MEMBERS
OWN_KEYS_ONLY = (MEMBERS, "key_others other_person")
NOT_OWNED = OTHER | ONLY_MEMBERS
REJECT, RELEASE = {"outcome": "rejected"}, {"outcome": "released"}
EVENT = {"event": "gate.alert", "data": {"agent_id": "a"}}
HOOK = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {}}
WEBHOOK = {"url": "{receiver}", "events": ["ping"]}
LAPTOP = {"name": "{new_name}", "scopes": ["agent"], "agent_id": f"member:{MEMBER}:laptop"}

READS = [
    Row("GET /healthz", EVERYONE),
    Row("GET /openapi.json", EVERYONE),
    Row("GET /metrics", READERS),
    Row("GET /actions", LIST_CALLS, shows=CALLS),
    Row("GET /actions?review=open", LIST_CALLS, shows=CALLS),
    Row("GET /actions?agent_id=others_agent", LIST_CALLS, shows="others_call"),
    Row("GET /actions?agent_id=named_agent", LIST_CALLS, shows="named_call unnamed_call"),
    Row("GET /actions?rule=unnamed&gate_status=hold", LIST_CALLS, shows="unnamed_call"),
    Row("GET /actions?conversation_id=chat", REVIEWERS | ONLY_MEMBERS, shows=CALLS),
    *action_rows("/actions/%s", LIST_CALLS),
    Row(
        "GET /agents",
        SEE_CALLS,
        shows="own_agent others_agent",
        hides=(ONLY_MEMBERS, "named_agent"),
    ),
    Row("GET /agents/own_agent", SEE_CALLS, OTHER),
    Row("GET /agents/named_agent", SEE_CALLS, NOT_OWNED),
    Row("GET /grants", SEE_CALLS, shows="own_agent others_agent own_grant others_grant"),
    Row("GET /keys", MAKE_KEYS, shows="key_own key_others", hides=OWN_KEYS_ONLY),
    Row("GET /keys?person=other_person", MAKE_KEYS, shows="key_others", hides=OWN_KEYS_ONLY),
    Row("GET /keys?search=key_", MAKE_KEYS, shows="key_own key_others", hides=OWN_KEYS_ONLY),
    Row("GET /keys/self", KNOWN),
    Row("GET /people", ADMINS, shows="other_person"),
    Row("GET /groups", ADMINS),
    Row("GET /policies", READERS | TEAM, shows="org_policy team_policy"),
    Row("GET /policy?name=org_policy", READERS, OTHER),
    Row("GET /policy?name=team_policy", READERS | TEAM, OTHER),
    Row("GET /policy/versions?name=org_policy", READERS),
    Row("GET /policy/shadow?name=team_policy", READERS | TEAM, OTHER),
    Row("GET /events", READERS, shows="own_agent others_agent"),
    Row("GET /ledger?limit=1000", READERS, shows="own_call others_call"),
    Row("GET /ledger/1", READERS),
    Row("GET /ledger/1/proof", READERS),
    Row("GET /ledger/checkpoint", READERS),
    Row("GET /ledger/consistency?old_size=1", READERS),
    Row("GET /ledger/key", READERS),
    Row("GET /webhooks", READERS, shows="org_webhook"),
    Row("GET /webhooks/{webhook}", READERS, OTHER, shows="org_webhook"),
    Row("GET /webhooks/{webhook}/stats", READERS, OTHER),
    Row("GET /webhooks/{webhook}/deliveries", READERS, OTHER),
    Row("GET /deliveries/{delivery}", READERS, OTHER),
    Row("GET /console", SEE_CALLS, shows=HOLDS, counts=r"(\d+) waiting"),
    Row("GET /console?limit=1000", SEE_CALLS, shows=HOLDS, counts=r"<title>\((\d+)\)"),
    Row("GET /console/actions", SEE_CALLS, shows=CALLS),
    Row("GET /console/actions?tool=others_call", SEE_CALLS, shows="others_args"),
    *action_rows("/console/actions/%s", SEE_CALLS),
    *action_rows("/console/actions/%s/state", SEE_CALLS, ""),
    Row("GET /console/actions/{own}/json", DECIDE, OTHER, shows="own_args"),
    Row("GET /console/actions/{named}/json", DECIDE, OTHER, shows="named_args"),
    Row("GET /console/actions/{others}/json", REVIEWERS, NOT_OWNED, shows="others_args"),
    Row(
        "GET /console/agents",
        SEE_CALLS,
        shows="own_agent others_agent",
        hides=(ONLY_MEMBERS, "named_agent"),
    ),
    Row("GET /console/agent?id=own_agent", SEE_CALLS, OTHER),
    Row("GET /console/agent?id=named_agent", SEE_CALLS, NOT_OWNED),
    Row("GET /console/grants", SEE_CALLS, shows="own_grant others_grant"),
    Row("GET /console/keys", MAKE_KEYS, shows="key_own key_others", hides=OWN_KEYS_ONLY),
    Row("GET /console/keys/new", ADMINS),
    Row("GET /console/keys/laptop", MEMBERS | {"signed-in-admin"}),
    Row("GET /console/people", ADMINS, shows="other_person"),
    Row("GET /console/groups", ADMINS),
    Row("GET /console/policy", READERS | TEAM, shows="team_policy"),
    Row("GET /console/policy?name=org_policy", READERS, OTHER),
    Row("GET /console/policy/shadow?name=team_policy", READERS | TEAM, OTHER),
    Row("GET /console/ledger", READERS),
    Row("GET /console/ledger/1", READERS),
    Row("GET /console/webhooks", READERS, shows="org_webhook"),
    Row("GET /console/webhooks/new", ADMINS),
    Row("GET /console/webhooks/{webhook}", READERS, OTHER, shows="org_webhook"),
    Row("GET /console/webhooks/{webhook}/edit", ADMINS, OTHER),
    Row("GET /console/deliveries/{delivery}", READERS, OTHER),
    Row("GET /console/static/base.css", EVERYONE),
    Row("GET /console/sign-in", EVERYONE),
    Row("GET /console/sso/start", EVERYONE),
    Row("GET /console/sso/callback?state=wrong", set()),
    Row("GET /console/sso/orgs", SIGNED_IN),
]

CHANGES = [
    Row(
        "POST /actions", AGENT | ANY_AGENT, body={"tool": "a", "args": {}, "agent_id": "own_agent"}
    ),
    Row("POST /hooks/claude-code?wait=0", AGENT | ANY_AGENT, body=HOOK),
    Row("POST /events", ADMINS | {"publish"}, body=EVENT),
    *(
        row
        for at in ("", "/console")
        for row in [
            Row(f"POST {at}/actions/{{new_named_hold}}/review", DECIDE, OTHER, REJECT),
            Row(f"POST {at}/actions/{{new_named_hold}}/review", MEMBERS, OTHER, RELEASE),
            Row(f"POST {at}/actions/{{new_unnamed_hold}}/review", REVIEWERS, NOT_OWNED, REJECT),
            Row(f"POST {at}/actions/{{new_own_hold}}/review", REVIEWERS, OTHER, RELEASE),
            Row(f"POST {at}/actions/{{new_named_release}}/withdraw", DECIDE, OTHER),
            Row(f"POST {at}/actions/{{new_others_release}}/withdraw", REVIEWERS, NOT_OWNED),
            Row(f"POST {at}/webhooks/{{webhook}}/test", ADMINS, OTHER),
            Row(f"POST {at}/webhooks/{{webhook}}/rotate", ADMINS, OTHER),
            Row(f"POST {at}/webhooks/{{new_webhook}}/replay", ADMINS, OTHER, {"since": "1h"}),
            Row(f"POST {at}/deliveries/{{new_delivery}}/retry", ADMINS, OTHER),
        ]
    ),
    Row("DELETE /grants/{new_own_grant}", DECIDE, OTHER),
    Row("DELETE /grants/{new_others_grant}", REVIEWERS, OTHER | MEMBERS),
    Row("POST /console/grants/end?id={new_own_grant}", DECIDE, OTHER),
    Row("POST /console/grants/end?id={new_others_grant}", REVIEWERS, OTHER | MEMBERS),
    Row("POST /agents/spare/collapse", ADMINS, OTHER),
    Row("POST /agents/own_agent/restore", ADMINS, OTHER),
    Row("POST /console/agent/collapse?id=spare", ADMINS, NOT_OWNED),
    Row("POST /console/agent/restore?id=own_agent", ADMINS, OTHER),
    Row("POST /keys", ADMINS, body={"name": "{new_name}", "scopes": ["read"]}),
    Row("POST /keys", ADMINS, body=LAPTOP | {"agent_id": "spare"}),
    Row("POST /keys", MAKE_KEYS, body=LAPTOP | {"person": MEMBER}),
    Row("POST /console/keys/new", ADMINS, body={"name": "{new_name}", "scopes": ["read"]}),
    Row("POST /console/keys/laptop", MEMBERS | {"signed-in-admin"}, body={"name": "desk"}),
    Row("DELETE /keys/{new_own_key}", MAKE_KEYS, OTHER),
    Row("DELETE /keys/{new_others_key}", ADMINS, OTHER | MEMBERS),
    Row("POST /console/keys/revoke?id={new_own_key}", MAKE_KEYS, OTHER),
    Row("POST /console/keys/revoke?id={new_others_key}", ADMINS, OTHER | MEMBERS),
    Row("POST /people/spare/disable", ADMINS, OTHER),
    Row("POST /people/spare/enable", ADMINS, OTHER),
    Row("POST /console/people/disable?handle=spare", ADMINS, OTHER),
    Row("POST /console/people/enable?handle=spare", ADMINS, OTHER),
    Row("PUT /groups?name={new_name}", ADMINS, body={"scopes": ["read"]}),
    Row("DELETE /groups?name={new_group}", ADMINS, OTHER),
    Row("POST /console/groups", ADMINS, body={"name": "{new_name}", "scopes": ["read"]}),
    Row("POST /console/groups/remove?name={new_group}", ADMINS, OTHER),
    Row("DELETE /policy?name={new_team_policy}", ADMINS | TEAM, OTHER),
    Row("PUT /policy?name=team_policy", ADMINS | TEAM, body=TEAM_POLICY),
    Row("PUT /policy?name=another", ADMINS, body=TEAM_POLICY),
    Row("POST /webhooks", ADMINS, body=WEBHOOK),
    Row("PATCH /webhooks/{webhook}", ADMINS, OTHER, {"max_concurrency": 5}),
    Row("DELETE /webhooks/{new_webhook}", ADMINS, OTHER),
    Row("POST /console/webhooks/new", ADMINS, body=WEBHOOK),
    Row("POST /console/webhooks/{new_webhook}/edit", ADMINS, OTHER, WEBHOOK),
    Row("POST /console/webhooks/{new_webhook}/deactivate", ADMINS, OTHER),
    Row("POST /console/webhooks/{webhook}/activate", ADMINS, OTHER),
    Row("POST /console/sso/orgs", SIGNED_IN, body={"org": "acme"}),
    Row("POST /console/sign-in", KNOWN - NO_CONSOLE - SIGNED_IN, body={"key": "{callers_key}"}),
    Row("POST /console/sign-out", KNOWN),
]
TABLE = READS + CHANGES
