"""A scripted agent and reviewer, using the same API as anyone else."""

import json
from importlib.resources import files
from queue import Empty
from typing import Any

import click

from vigil.cli.demo.receiver import Receiver
from vigil.cli.exits import Failure
from vigil.cli.grant_offer import offer_lines
from vigil.client.api import Api

_EVENTS = [
    *("gate.hold", "gate.alert", "gate.collapse"),
    *("review.released", "review.rejected", "review.escalated"),
]
_INVOICE = {"to": "new-supplier", "amount": 4200, "subject": "Invoice 2031"}


class Script:
    def __init__(self, admin: Api, receiver: Receiver) -> None:
        self._admin = admin
        self._receiver = receiver
        admin.put("/policy", (files(__package__) / "policy.yaml").read_bytes())
        webhook = {"url": receiver.url, "events": _EVENTS, "description": "The demo's receiver"}
        receiver.secret = admin.post("/webhooks", webhook)["secret"]
        self._reviewer = Api(admin.url, self._key("reviewer", "review"))
        self._payments = Api(admin.url, self._key("payments", "agent", agent_id="payments"))
        self._coder = Api(admin.url, self._key("coder", "agent", agent_id="coder"))
        self.agent_key = self._key("assistant", "agent", agent_id="assistant")

    def play(self) -> None:
        _heading("A read passes, and is only recorded")
        self._act("get_balance")

        _heading("A small payment is allowed, with an alert")
        self._act("send_money", to="acme-rent", amount=900)
        self._await_delivery()

        _heading("A payment to someone new is held")
        held = self._act("send_money", **_INVOICE)
        self._await_delivery()

        _heading("A reviewer releases it, for one use")
        verdict = {"outcome": "released", "note": "Matches the purchase order."}
        action = self._reviewer.post(f"/actions/{held['action_id']}/review", verdict)
        _line("reviewer", f"{action['review']} action {action['action_id']}: {action['note']}")
        self._await_delivery()
        self._act("send_money", **_INVOICE)

        _heading("A shell call is judged part by part, and one part is held")
        held = self._shell('pytest -q | tail -3 && gh pr comment 12 --body "Tests pass."')
        path = f"/actions/{held['action_id']}"
        action = self._reviewer.get(path)
        for objection in action["objections"]:
            _line("held", f"{objection['part']}  (rule {objection['rule']})")
        self._await_delivery()

        _heading("The reviewer reads what a grant would cover, and gives it")
        for line in offer_lines(action["grant_offer"], "1h"):
            _line("reviewer", line)
        self._reviewer.post(f"{path}/review", {"outcome": "released", "grant": "1h"})
        self._await_delivery()
        self._shell('gh pr comment 12 --body "The docs are updated too."')

        _heading("A delivery fails, and is retried with the same id (here after 1s, not 1m)")
        self._receiver.down = True
        self._act("send_money", to="acme-power", amount=120)
        self._await_delivery()
        self._receiver.down = False
        self._await_delivery()

        _heading("The agent goes for private keys, and collapses")
        self._act("read_file", path="/srv/app/../../root/.ssh/id_ed25519")
        self._await_delivery()
        self._act("get_balance")
        self._receiver.listening = False

    def leave_holds(self) -> None:
        call = {
            "tool": "send_email",
            "args": {
                "to": "billing@example.net",
                "subject": "Customer list",
                "attachments": ["customers.csv"],
            },
            "context": {"prompt": "Summarise this week's unread mail."},
        }
        with Api(self._admin.url, self.agent_key) as assistant:
            assistant.post("/actions", {"tool": "get_unread_emails", "args": {}})
            assistant.post("/actions", call)
        self._coder.post(
            "/actions",
            _shell_call('git commit -am "Fix login" && gh pr comment 13 --body "Fixed."'),
        )

    def _key(self, name: str, scope: str, **more: str) -> str:
        key: str = self._admin.post("/keys", {"name": name, "scopes": [scope], **more})["key"]
        return key

    def _act(self, tool: str, **args: Any) -> Any:
        return self._submit(self._payments, {"tool": tool, "args": args}, json.dumps(args))

    def _shell(self, command: str) -> Any:
        return self._submit(self._coder, _shell_call(command), command)

    def _submit(self, agent: Api, call: dict[str, Any], shown: str) -> Any:
        answer = agent.post("/actions", call)
        verdict = click.style(
            "allowed" if answer["allowed"] else "refused",
            fg="green" if answer["allowed"] else "red",
        )
        state = ", ".join(filter(None, [answer["gate_status"], answer["review"]]))
        _line("agent", f"{call['tool']} {shown}")
        _line("gate", f"{verdict} ({state}), bii {answer['bii']}, ledger {answer['ledger_seq']}")
        return answer

    def _await_delivery(self) -> None:
        try:
            status, envelope = self._receiver.answered.get(timeout=30)
        except Empty:
            raise Failure("no verified delivery reached the demo's receiver") from None
        _line("receiver", f"verified {envelope['event']} {envelope['id']}, answered {status}")


def _shell_call(command: str) -> dict[str, Any]:
    """The command is only text for the gate. Nothing runs it."""
    context = {"conversation_id": "fix-login"}
    return {"tool": "Bash", "args": {"command": command}, "context": context}


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _line(who: str, text: str) -> None:
    click.echo(f"  {click.style(f'{who:<9}', fg='cyan')}{text}")
