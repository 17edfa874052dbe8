"""A plain function behind the gate."""

from vigil.client import Blocked, Gate

gate = Gate()


@gate.guard()
def send_money(to: str, amount: int) -> str:
    return f"Sent {amount} to {to}."


for payee in ("acme-power", "stranger"):
    try:
        print(send_money(payee, 80))
    except Blocked as blocked:
        print(blocked)
