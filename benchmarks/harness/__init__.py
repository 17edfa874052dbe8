"""Parts that benchmarks share: a real server, a load generator and a verifying receiver."""
