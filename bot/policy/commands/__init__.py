"""The allow-list: which shell lines are known to be reads, and what access they need."""
