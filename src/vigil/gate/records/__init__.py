"""Stores actions, holds, grants, agents and policies. Of the gate, it may import only `policy`."""
