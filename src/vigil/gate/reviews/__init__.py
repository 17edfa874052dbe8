"""Ends holds, gives grants, and wakes waiting requests. It may import `records` and `policy`."""
