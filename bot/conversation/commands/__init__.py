"""The chat commands, one file a group."""
