# Paste this at https://api.slack.com/apps: Create New App, From a manifest, YAML. It is set up for Socket Mode.
#
# For HTTP, set socket_mode_enabled to false and uncomment the four lines marked HTTP, with your own address.
# For streamed drafts and the stop button, uncomment the lines marked AGENT.
# They need a workspace whose plan includes agents.
display_information:
  name: planbot
  description: Plans read-only, waits for your approval, and runs exactly what you approved.
features:
  bot_user:
    display_name: planbot
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  # agent_view: {agent_description: Plans changes to your servers and runs the ones that you approve.}  # AGENT
  slash_commands:
    - command: /plan
      description: Plan a task without changing anything
      usage_hint: move the shop on web1 to port 8081
      should_escape: false
      # url: https://bot.example.com/slack/events  # HTTP
    - command: /planbot
      description: Any planbot command
      usage_hint: help, plans, execute, status, stop
      should_escape: false
      # url: https://bot.example.com/slack/events  # HTTP
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - im:history
      - im:write
      - mpim:history
      - users:read
      # - assistant:write  # AGENT
settings:
  socket_mode_enabled: true
  token_rotation_enabled: false
  org_deploy_enabled: false
  interactivity:
    is_enabled: true
    # request_url: https://bot.example.com/slack/events  # HTTP
  event_subscriptions:
    # request_url: https://bot.example.com/slack/events  # HTTP
    bot_events:
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      # - agent_session_stopped  # AGENT
