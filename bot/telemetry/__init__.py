"""Logs, health, metrics and traces."""
