"""Tools, commands and hooks that an owner keeps in the workspace, each run in a process of its own."""
