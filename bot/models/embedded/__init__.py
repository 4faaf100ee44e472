"""The embedded trial model: getting its weights, serving them with llama.cpp, and constraining what it writes."""
