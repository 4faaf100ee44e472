"""Fixed texts in the user's language, and telling which language that is."""
