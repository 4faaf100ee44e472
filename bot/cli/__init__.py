"""The command line: one file a command, each defining `command`."""
