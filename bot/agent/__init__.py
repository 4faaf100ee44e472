"""The loop that lets a model work, and the gate that every one of its calls goes through."""
