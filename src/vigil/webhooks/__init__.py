"""Turns events into signed deliveries and sends them."""
