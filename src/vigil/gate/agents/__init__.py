"""Shows, collapses and restores agents. It may import `reviews`, `records` and `policy`."""
