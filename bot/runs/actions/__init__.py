"""One class for each kind of task: how it starts, how to learn what became of it, and what takes it back."""
