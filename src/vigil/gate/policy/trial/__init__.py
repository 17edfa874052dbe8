"""Tries a policy on earlier calls, for `vigil policy test`. It may import the rest of `policy`."""
