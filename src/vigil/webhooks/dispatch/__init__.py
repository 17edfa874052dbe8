"""Decides what this node sends, and when. It may import every other part of `webhooks`."""
