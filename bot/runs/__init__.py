"""Executing an approved plan: steps, journal, drift, checks, undo and the receipt."""
