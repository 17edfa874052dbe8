"""Ends holds, and wakes the requests that wait on them. It may import `records` and `policy`."""
