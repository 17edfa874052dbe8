"""Transactions, the two engines, migrations and encryption at rest."""
