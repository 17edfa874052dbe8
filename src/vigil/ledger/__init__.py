"""One append-only Merkle log per org."""
