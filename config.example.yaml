# Every planbot setting. All are optional; `planbot init` writes a short config, or changes one part.
# Copy this to config.yaml, `chmod 600` it, and take the `#` off what you need.
# `#key: value` is a setting, shown with its default unless it has none; `# text` explains.
# ${NAME} in a value reads the environment. Relative paths start at this file's folder.

workspace: ./workspace              # plans go to <workspace>/plans; local commands start here
#state_dir: ./state                 # database, snapshots, host keys; outside the workspace. Default: your data folder
#database: postgresql://planbot:${DB_PASSWORD}@db.example.org/planbot   # for several machines. Default: SQLite
#language: auto                     # follow each conversation, or a fixed code such as cs
#plan_headings: cs                  # the language of a plan file's three headings; auto follows the conversation
#timezone: Europe/Prague            # for "run it at 2". Default: this machine's

# Without a model, planbot takes ANTHROPIC_API_KEY or OPENAI_API_KEY, else a running Ollama, else its trial model.
#model:
#  provider: openai-compatible      # or openai, anthropic, gemini, deepseek, mistral, openrouter, ollama, local
#  base_url: http://127.0.0.1:8080/v1   # required for openai-compatible
#  name: my-model                   # required for ollama; the other providers have a default
#  api_key: ${MODEL_KEY}
#  headers: {anthropic-workspace-id: wrkspc_01}   # sent with every request
#  tool_protocol: native            # text, for a model without function calling
#  context_tokens: 128000           # how much the model can read. Default: by provider
#  max_output_tokens: 8000          # Default: by provider
#  thinking: medium                 # off, low, medium or high. Default: the provider's
#  timeout_seconds: 300
#  price:                           # US dollars for a million tokens, for /status and receipts
#    input: 3
#    output: 15
#    cached: 0.3

# More models, with the same keys as `model`, under names of your choice. /model switches between them.
#models:
#  small:
#    provider: local
#    path: ./models/small.gguf      # for `local`: a GGUF file or a model's folder, instead of a download

# A default model for each role, by its name under `models`.
#roles:
#  ask: small
#  plan: small
#  agent: small
#  orchestrator: small
#  subagent: small
#  summary: small                   # compaction and translation
#  fallback: small                  # answers when another model is down

#telegram:
#  token: ${TELEGRAM_TOKEN}         # from @BotFather
#  api_url: https://api.telegram.org
#  library: python-telegram-bot     # or aiogram
#  allow: [111, 222]                # numeric user ids; empty admits nobody, "*" everybody
#  owners: [111]                    # accept host keys, change settings, /yolo, !command. Default: the first in allow
#  approvers: [111]                 # only they approve plans. Default: each plan's author
#  sends_per_second: 30             # over all chats
#  webhook:                         # Default: polling, which needs no public address
#    url: https://bot.example.org/telegram   # public HTTPS that leads to `listen`
#    listen: 127.0.0.1:8443
#    secret: ${TELEGRAM_WEBHOOK_SECRET}      # 1 to 256 letters, digits, dashes and underscores

#slack:
#  bot_token: ${SLACK_BOT_TOKEN}    # xoxb-…
#  app_token: ${SLACK_APP_TOKEN}    # xapp-…, for Socket Mode
#  signing_secret: ${SLACK_SIGNING_SECRET}   # without app_token: HTTP at /slack/events
#  listen: 127.0.0.1:3000           # for HTTP
#  api_url: https://slack.com/api/
#  allow: [U0123]                   # member ids; these three work as for Telegram
#  owners: [U0123]
#  approvers: [U0123]

# Needs the matrix extra.
#matrix:
#  homeserver: https://matrix.example.org
#  user: "@planbot:example.org"
#  token: ${MATRIX_TOKEN}           # of a login that no other client uses
#  allow: ["@jana:example.org"]     # in quotes; these three work as for Telegram
#  owners: ["@jana:example.org"]
#  approvers: ["@jana:example.org"]

# One person's accounts, so that a plan made in one place can be approved in another.
#people:
#  ops:
#    telegram: 111
#    slack: U0123
#    matrix: "@jana:example.org"
#    terminal: deploy               # a login name

# A step writes {{secret:db_password}}. Only the run sees the value.
#secrets:
#  db_password: ${DB_PASSWORD}

# SSH servers. What is left out comes from ~/.ssh/config, looked up by `address` or else by the name.
#hosts:
#  web1:
#    address: 192.0.2.10
#    port: 22
#    user: deploy
#    key_file: ~/.ssh/id_ed25519
#    passphrase: ${SSH_PASSPHRASE}  # of that key
#    known_hosts: ~/.ssh/known_hosts
#    ssh_config: ~/.ssh/config
#    jump: bastion.example.org      # as `ssh -J`, or another name under `hosts`
#    sudo: true                     # use `sudo -n` for files that the account can't read or write
#    files_only: false              # true: no commands on this host
#    two_person: false              # true: every change on this host needs two people
#    vars: {dir: /srv/shop}         # a plan writes {{host:dir}}. Cards show these, so keep secrets out

# A group names hosts or other groups, in rollout order. A plan, or a look while planning, takes it as a host.
#groups:
#  shop: [web1, db]

# An Ansible inventory, INI or YAML, adds its hosts and groups. An entry under `hosts` overrides it key by key.
#inventory: ./examples/hosts.ini

# What Agent mode may do without a plan: always, ask or never. No value lets Plan or Ask mode change anything.
#permissions:
#  terminal: ask                    # a local command that is not known to be read-only, and a change to a local file outside the workspace
#  write: always                    # creating or editing a file in the workspace, and Git changes
#  delete: ask                      # deleting or moving a path
#  network: always                  # web search and fetch, screenshots, MCP
#  remote: ask                      # any change on an SSH host

#limits:
#  command_seconds: 120             # a command that the model runs
#  step_seconds: 1800               # a plan's step without a timeout of its own
#  connect_seconds: 15              # an SSH login
#  rollback_seconds: 60             # until a host restores its SSH, firewall or network settings, if no login succeeds
#  rounds: 40                       # model calls in one turn
#  subagent_rounds: 25              # model calls of one subagent
#  subagent_seconds: 900            # one subagent's time
#  subagents: 8                     # at work in one conversation at once
#  parallel_hosts: 50               # hosts of a group that are worked on at once
#  output_characters: 12000         # of one tool result that the model sees
#  message_characters: 100000       # one incoming message
#  messages_per_minute: 300         # from one person on Telegram, Slack or Matrix
#  file_megabytes: 20               # a file that is edited or sent to the bot, and a command's kept output
#  snapshot_megabytes: 50           # one file that is copied for undo
#  task_tokens: 3000000             # one task, with its subagents
#  daily_tokens: 30000000           # one person's day

#read_only:
#  rules: [./rules]                 # more allow-list files or folders. Default: none
#  http_hosts: [localhost, 127.0.0.1, "::1"]   # where `curl` may GET while planning
#  hide: [~/.aws]                   # more paths that no tool may read, here or on a host; ~ is the bot's home. Default: none

#retention:
#  history_days: 365                # conversations
#  snapshot_days: 30                # how long a change can be undone
#  scratch_days: 7                  # long output and files sent to the bot

# Transcribing voice notes.
#voice:
#  provider: api                    # or local, with the `voice` extra
#  base_url: https://api.openai.com/v1
#  name: gpt-transcribe                  # Default: by provider
#  api_key: ${MODEL_KEY}

#web:
#  private_hosts: [wiki.example.org]   # hosts on private addresses that may be fetched. Default: none
#  searxng_url: https://search.example.org   # search through SearXNG,
#  brave_api_key: ${BRAVE_API_KEY}           # or through Brave
#  brave_url: https://api.search.brave.com
#  hosted_search: false             # let the model's provider search, in Agent mode
#  chromium: /usr/bin/chromium      # for screenshots, with the `browser` extra

# MCP servers, in the shape that other clients use. Each has either `command` or `url`.
#mcpServers:
#  tickets:
#    type: stdio                    # accepted and ignored
#    command: tickets-mcp
#    args: [--project, shop]
#    env: {TICKETS_TOKEN: "${TICKETS_TOKEN}"}
#    read_only: [search_tickets]    # tools that Plan and Ask mode may use
#    trust_hints: false             # true: believe the server about which tools only read
#  metrics:
#    url: https://mcp.example.org/mcp
#    headers: {Authorization: "Bearer ${METRICS_TOKEN}"}

#language_servers:
#  python:
#    command: [jedi-language-server]
#    extensions: [.py]

#alerts:
#  listen: 127.0.0.1:9095           # used only if there are sources
#  sources:
#    prod:                          # POST /alerts/prod, with Authorization: Bearer TOKEN
#      token: ${ALERT_TOKEN}
#      chat: telegram:111           # or slack:C0123, or matrix:!room:example.org
#      format: grafana              # default: alertmanager; also uptime-kuma and generic
#      signing_secret: ${GRAFANA_SECRET}   # Grafana only: every request must then be signed
#      signature_header: X-Grafana-Alerting-Signature
#      timestamp_header: X-Grafana-Timestamp   # as set in Grafana. Default: none
#  host_labels: [host, hostname, instance, node, nodename, server, target, url]   # the first that names a host counts
#  investigations_per_hour: 10      # the rest come as a digest
#  tokens_per_hour: 2000000
#  clear_minutes: 10                # how long after a run to wait for "resolved"

#telemetry:
#  listen: 127.0.0.1:9464           # serves /health and /metrics. Default: off
#  log_level: info                  # debug, info, warning or error
#  log_format: text                 # or json
#  otlp_url: http://127.0.0.1:4318  # where traces go, with the `tracing` extra
