"""The pages of one feature are in each module here. Every `View` in them is served."""
