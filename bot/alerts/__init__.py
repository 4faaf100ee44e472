"""Alerts and their incidents: taking them in, grouping them, and keeping the chat up to date."""
