"""Finding and loading skills and prompt templates."""
