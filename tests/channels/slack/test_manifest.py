import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
MANIFEST = (ROOT / "examples/slack-manifest.yaml").read_text()
SOURCE = "".join(file.read_text() for file in (ROOT / "bot/channels/slack").glob("*.py"))
HISTORY = {"channels:history", "groups:history", "im:history", "mpim:history"}
SCOPES = {
    **{method: set() for method in ("auth_test", "apps_connections_open", "views_open", "views_publish")},
    **{f"chat_{verb}": {"chat:write"} for verb in ("postMessage", "update", "delete")},
    **{f"chat_{verb}Stream": {"chat:write"} for verb in ("start", "append", "stop")},
    "agents_sessions_setStatus": {"assistant:write"},
    "assistant_threads_setStatus": {"chat:write"},
    "files_info": {"files:read"},
    "conversations_open": {"im:write"},
    "conversations_replies": HISTORY,
    "files_upload_v2": {"files:write"},
    "users_info": {"users:read"},
}
RESERVED = (
    "status me join away dnd shrug remind msg feed who collapse expand leave open search topic mute pro shortcuts"
)


def manifest(*options):
    return yaml.safe_load(re.sub(rf"# (.*)  # ({'|'.join(options)})$", r"\1", MANIFEST, flags=re.MULTILINE))


def test_the_manifest_asks_for_exactly_the_scopes_that_the_code_uses():
    methods = set(re.findall(r"(?<!slack_sdk\.)\bweb\.([a-z]+_\w+)", SOURCE)) - {"base_url"}
    needed = set().union(*(SCOPES[method] for method in methods)) | {"commands", "app_mentions:read"}
    assert set(manifest("AGENT")["oauth_config"]["scopes"]["bot"]) == needed
    assert set(manifest()["oauth_config"]["scopes"]["bot"]) == needed - {"assistant:write"}


def test_the_manifest_subscribes_to_every_event_that_has_a_listener():
    events = set(manifest("AGENT")["settings"]["event_subscriptions"]["bot_events"])
    assert {event.partition(".")[0] for event in events} == set(re.findall(r'app\.event\("(\w+)"', SOURCE))
    assert {f"message.{scope.partition(':')[0]}" for scope in HISTORY} <= events


def test_no_command_is_reserved():
    commands = {each["command"][1:] for each in manifest()["features"]["slash_commands"]}
    assert commands == {"plan", "planbot"} and not commands & set(RESERVED.split())


def test_the_http_lines_give_everything_an_address():
    found = manifest("HTTP")
    urls = [each["url"] for each in found["features"]["slash_commands"]]
    urls += [found["settings"][part]["request_url"] for part in ("interactivity", "event_subscriptions")]
    assert urls == ["https://bot.example.com/slack/events"] * 4
