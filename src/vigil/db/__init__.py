"""Transactions, the two engines, migrations and encryption. It runs no other package's code."""
