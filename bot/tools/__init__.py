"""The tools that a model can call: for each a schema, its effect, and one call downward."""
