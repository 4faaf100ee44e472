"""planbot beside its peers, on the same fake Telegram and scripted model."""
