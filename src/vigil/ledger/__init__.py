"""One append-only Merkle log for each org, and the lock on its head. It may import `db`."""
