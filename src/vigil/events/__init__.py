"""The names and shapes of events, for the gate and the webhooks alike. It imports neither."""
