"""What may be done without asking: read-only commands, risks, secrets and permissions."""
