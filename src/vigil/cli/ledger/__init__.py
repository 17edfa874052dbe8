"""The parts of `vigil ledger` that are imported only when a command needs them."""
