"""Clients of a VIGIL server."""
