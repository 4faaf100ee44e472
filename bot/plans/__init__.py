"""The plan file, its revisions and states, its lint, and typed answers about it."""
