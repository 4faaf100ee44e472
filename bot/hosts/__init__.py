"""Files and processes, on this machine and over SSH, and the sandbox that keeps reading from writing."""
