"""Two ways to send webhooks without VIGIL, each behind the routes that the benchmark calls."""
