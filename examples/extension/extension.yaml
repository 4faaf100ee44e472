description: Reports free disk space, and keeps the agent from force-pushing.
capabilities: [read]

tools:
  disk_free:
    description: Free space on the local file system that holds a path.
    arguments:
      path: {type: string, description: "Default: /", optional: true}

commands: [free]
hooks: [tool_call]
