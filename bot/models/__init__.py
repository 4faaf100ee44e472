"""Language and speech models: providers, tool protocols, the embedded model."""
