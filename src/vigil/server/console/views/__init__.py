"""One module a feature. Every `View` in them is served."""
