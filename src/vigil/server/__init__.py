"""The HTTP service: settings, wiring, routes and the console."""
