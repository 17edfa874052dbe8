"""The gate judges tool calls, and keeps holds, reviews and agents.

Each package may import those after it: `decisions`, `agents`, `reviews`, `records`, `policy`.
The gate may import `webhooks` and all below it, but nothing of the server.
"""
