"""Durable queues: the inbox, the outbox, and work that is due later."""
