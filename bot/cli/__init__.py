"""The command line. `main.py` declares every command, and the other modules do their work."""
