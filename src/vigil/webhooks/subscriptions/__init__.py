"""Says what a webhook is, and keeps its settings. It may import `formats` and `addresses`."""
