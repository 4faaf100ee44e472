"""One inbound message: who sent it, which command or answer it is, and the turn or run that it starts."""
