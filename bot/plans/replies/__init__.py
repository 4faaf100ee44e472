"""Reading typed answers to a plan card, without a model."""
