"""Finds out who is calling, and keeps each key to its share. It imports no other server code."""
