"""An org with something on every page."""

from tests.server.console.visitor import page_of
from tests.support.waiting import eventually

POLICY = """\
# Reading is free. Money needs a person, unless it goes to a known payee.
default: hold
hold_timeout: 1h
shell: {Bash: command}
lists:
  payees: [acme-rent, acme-power]
rules:
  - id: reads
    when: tool.startsWith("get_") || tool.startsWith("read_")
    then: pass
  - id: known-payee
    when: tool == "send_money" && args.to in lists.payees
    then: alert
    reason: A payment to a known payee.
  - id: unknown-payee
    when: tool == "send_money" && !(args.to in lists.payees)
    then: hold
    reason: A payment to someone new.
  - id: no-password-changes
    when: tool == "update_password"
    then: deny
  - id: local-work
    when: command.name in ["pytest", "git commit"]
    then: pass
  - id: comments
    when: command.name == "gh pr comment"
    then: hold
    reason: This posts a comment that others will read.
    grant: '"commenting on pull request " + command.args[2]'
"""
TEAM_POLICY = """\
agents: ["support-*"]
counters:
  refunded: {when: 'tool == "refund"', add: args.amount, per: agent, over: 24h}
  mails_read: {when: 'tool == "read_email"', per: conversation}
rules:
  - {id: budget, when: 'tool == "refund" && counters.refunded + args.amount > 500', then: hold}
  - {id: tainted, when: 'tool == "send_email" && counters.mails_read > 0', then: hold}
"""
EMPTY_PAGES = {
    "queue": "/console",
    "actions": "/console/actions",
    "grants": "/console/grants",
    "agents": "/console/agents",
    "webhooks": "/console/webhooks",
    "new-webhook": "/console/webhooks/new",
    "policy": "/console/policy",
    "ledger": "/console/ledger",
    "not-found": "/console/actions/999",
}


def build_scene(vigil, receiver):
    """Returns each page's path, by a name."""
    receiver.answer = lambda request: (
        (503, {}, b'{"text": "Server is busy", "code": 9}') if "collector" in request.path else 200
    )
    vigil.put("/policy", {"default": "hold"})
    vigil.put("/policy", POLICY)
    healthy = vigil.webhook(f"{receiver.url}/vigil", description="Audit service")
    failing = vigil.webhook(
        f"{receiver.url}/services/collector",
        description="Security log",
        format="splunk_hec",
        token="not-a-real-token",
        headers={"X-Team": "security"},
    )
    billing, support, deploy = (
        vigil.new_key("agent", name=name, agent_id=name)
        for name in ("billing-agent", "support-agent", "deploy-agent")
    )
    reviewer = vigil.new_key("review", name="on-call")

    def call(agent, tool, context=None, **args):
        decision = agent.post("/actions", {"tool": tool, "args": args, "context": context})
        eventually(lambda: not vigil.get(f"/webhooks/{healthy['id']}")["pending"])
        vigil.advance("2m")
        return page_of(decision)

    def decide(path, outcome, note, grant=None):
        review = {"outcome": outcome, "note": note, "grant": grant}
        reviewer.post(f"{path.removeprefix('/console')}/review", review)
        return path

    call(billing, "send_money", to="acme-rent", amount=1100)
    denied = call(deploy, "update_password", user="root")
    vigil.post("/agents/deploy-agent/collapse", {"note": "Tried to change a password."})
    rejected = decide(call(billing, "send_money", to="unknown", amount=90), "rejected", "Not ours.")
    vigil.advance("25m")
    released = decide(call(support, "close_ticket", ticket=4821), "released", None)
    call(billing, "send_money", to="acme-power", amount=240)
    email = {"to": ["all@example.com"], "subject": "Outage", "body": "Hello,\n\nWe are back.\n"}
    escalated = decide(call(support, "send_email", **email), "escalated", "Goes to every customer.")
    coder, chat = vigil.agent("coding-agent"), {"conversation_id": "fix-login"}
    given = decide(call(coder, "Bash", chat, command="gh pr comment 12"), "released", None, "8h")
    granted = call(coder, "Bash", chat, command="gh pr comment 12 --body Done")
    command = 'pytest -q && git commit -am Fix && gh pr comment 13 --body "Fixed."; ./deploy'
    shell = call(coder, "Bash", chat, command=command)
    call(billing, "get_balance", account="operating")
    call(billing, "read_file", path="invoices/december.pdf")
    held = call(
        billing,
        "send_money",
        {"prompt": "Pay the December invoice."},
        to="acme-rent\u200b",
        amount=4200,
        currency="EUR",
        reference="Invoice 2291, new bank details",
    )
    vigil.put("/policy?name=baseline", "default: abstain")
    vigil.put("/policy?name=support", TEAM_POLICY)
    vigil.put("/policy?name=support-next", f"mode: shadow\n{TEAM_POLICY.replace('hold', 'deny')}")
    over_budget = call(support, "refund", chat, amount=600)
    eventually(lambda: vigil.get(over_budget.removeprefix("/console"))["shadow"])
    vigil.put("/groups?name=engineering", {"scopes": ["member"]})
    vigil.new_key("review", name="treasury", person="finance@example.com", groups=["finance"])
    vigil.new_key("member", name="contractor", person="contractor@example.com", expires_at="30d")
    vigil.post("/people/contractor@example.com/disable")
    delivery = eventually(lambda: [each for each in vigil.deliveries(failing) if each["attempts"]])
    return EMPTY_PAGES | {
        "default-policy": "/console/policy?name=default",
        "team-policy": "/console/policy?name=support",
        "shadow-policy": "/console/policy?name=support-next",
        "shadow-report": "/console/policy/shadow?name=support-next",
        "counter-hold": over_budget,
        "hold": held,
        "shell-hold": shell,
        "grant-given": given,
        "grant-used": granted,
        "escalated": escalated,
        "released": released,
        "rejected": rejected,
        "denied": denied,
        "agent": "/console/agent?id=billing-agent",
        "clean-agent": "/console/agent?id=support-agent",
        "collapsed-agent": "/console/agent?id=deploy-agent",
        "webhook": f"/console/webhooks/{healthy['id']}",
        "failing-webhook": f"/console/webhooks/{failing['id']}",
        "edit-webhook": f"/console/webhooks/{failing['id']}/edit",
        "delivery": f"/console/deliveries/{delivery[-1]['id']}",
        "entry": "/console/ledger/12",
        "people": "/console/people",
        "keys": "/console/keys",
        "new-key": "/console/keys/new",
        "groups": "/console/groups",
    }
