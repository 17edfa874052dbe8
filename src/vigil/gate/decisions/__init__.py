"""Takes a tool call from its request to its committed decision. It may import all of the gate."""
