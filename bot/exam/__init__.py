"""Examining a model: tasks on scratch hosts, taken through the real product."""
