"""Serving HTTP: webhooks, health and metrics."""
