"""Turns events into signed deliveries and sends them.

Each part may import those after it: `dispatch`, `outbox`, `transport`, `subscriptions`, `formats`,
`addresses`. All of them may import `orgs` and what is below it, but nothing of the gate.
"""
