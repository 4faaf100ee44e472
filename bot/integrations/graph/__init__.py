"""The code graph: which symbols a folder defines, and where each name is used."""
