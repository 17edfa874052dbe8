"""Stores the versions of each named policy, and says what a key may do with them."""
