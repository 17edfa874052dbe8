"""Stores events, deliveries and attempts. It may import every part of `webhooks` but `dispatch`."""
