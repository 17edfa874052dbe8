"""Puts agent frameworks behind the gate. It may import `client`, but no server code."""
