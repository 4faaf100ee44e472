"""Slack, through Bolt: Socket Mode or signed HTTP."""
