"""Judges tool calls, and keeps holds, reviews and agents."""
