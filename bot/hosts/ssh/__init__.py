"""Hosts reached over SSH. paramiko loads with the first connection, and only ever runs in threads."""
