"""Drivers: how to start or reach each system, add webhooks to it and publish an event."""
