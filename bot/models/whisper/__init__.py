"""Local speech recognition. Everything here runs in a process of its own."""
