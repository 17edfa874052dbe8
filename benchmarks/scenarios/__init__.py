"""What is measured. Each scenario takes a running system and yields figures."""
