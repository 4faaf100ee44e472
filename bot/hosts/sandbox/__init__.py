"""A shell that can look at anything and change nothing, here and over SSH."""
