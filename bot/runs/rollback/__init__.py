"""The rollback timer, for steps that could lock the bot out of a host."""
