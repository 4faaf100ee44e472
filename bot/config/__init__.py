"""The settings file: what it may hold, and reading it."""
