"""The terminal: an interactive chat, plain lines for pipes, and JSON lines for scripts."""
