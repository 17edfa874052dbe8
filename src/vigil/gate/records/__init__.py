"""Stores actions, holds, agents and policy versions. Of the gate, it may import only `policy`."""
