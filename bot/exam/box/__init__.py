"""A scratch host that the kernel keeps apart from this machine. It lives in memory, and ends with its process."""
