"""Each module is the command of the same name, and has a `command` attribute."""
