"""The settings that put a coding agent behind the gate, where no repository can undo them."""
