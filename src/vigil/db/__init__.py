"""Transactions, the two engines, migrations and encryption. It imports no other package."""
