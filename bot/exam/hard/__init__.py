"""The hard part: tasks on several hosts, with separate marks for diagnosis, fix, damage and undo."""
