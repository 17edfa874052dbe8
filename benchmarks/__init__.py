"""Speed and memory, measured against real processes. Start with `python -m benchmarks --help`."""
