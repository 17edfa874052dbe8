"""One module a feature. Every `Route` in them is served."""
