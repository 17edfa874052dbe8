"""Puts Claude Code and Codex behind the gate, through their `PreToolUse` hooks."""
