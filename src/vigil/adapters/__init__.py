"""Puts agent frameworks behind the gate."""
