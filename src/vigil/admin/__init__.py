"""Works on the database directly, to back up or repair it. It may import `gate` and below."""
