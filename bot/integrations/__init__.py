"""What the bot works with besides hosts and models: Git, patches, code intelligence, the web, MCP and extensions."""
