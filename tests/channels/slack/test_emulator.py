"""A smoke test against an emulator written by others. `.ci/slack-emulator` installs it."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from bot.bus.channel import Undeliverable
from bot.channels.slack.api import FormClient
from bot.channels.slack.channel import SlackChannel
from bot.channels.slack.settings import SlackConfig
from bot.domain.chat import Address, Button, File, Outbound
from bot.domain.markdown import fence
from tests.fakes.slack import seen
from tests.fakes.waiting import free_port, until

EMULATOR = os.environ.get("PLANBOT_SLACK_EMULATOR")
TOKEN, CHAT = "xoxb-made-up", "C000000001"

pytestmark = pytest.mark.skipif(not EMULATOR, reason='run eval "$(.ci/slack-emulator)" first')


@pytest.fixture
def port(tmp_path):
    """The emulator enforces scopes, and gets the manifest's."""
    manifest = yaml.safe_load((Path(__file__).parents[3] / "examples/slack-manifest.yaml").read_text())
    token = {"token": TOKEN, "user": "planbot", "scopes": manifest["oauth_config"]["scopes"]["bot"]}
    seed = {"slack": {"strict_scopes": True, "users": [{"name": "planbot"}], "tokens": [token]}}
    (tmp_path / "seed.yaml").write_text(yaml.safe_dump(seed))
    port = free_port()
    place = ["--host", "127.0.0.1", "--port", str(port), "--base-url", f"http://127.0.0.1:{port}"]
    with subprocess.Popen(
        [EMULATOR, "start", "--service", "slack", "--seed", "seed.yaml", *place], cwd=tmp_path
    ) as run:
        yield port
        run.kill()


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_a_long_card_with_a_file_reaches_a_thread_and_loses_its_buttons(port):
    await until(lambda: answers(port))
    url = f"http://127.0.0.1:{port}/api/"
    channel = SlackChannel(SlackConfig(bot_token=TOKEN, signing_secret="made-up", api_url=url))
    await channel.open()

    async def replies():
        return (await FormClient(TOKEN, url).conversations_replies(channel=CHAT, ts=root))["messages"]

    try:
        assert channel.name == "planbot"
        root = await channel.send(Outbound(Address("slack", CHAT), "planning"))
        assert await channel.edit(root, Outbound(Address("slack", CHAT), "planned")) == root
        code = "\n".join(f"line {number} <host> a_b &" for number in range(200))
        card = Outbound(Address("slack", CHAT, root), fence(code), (Button("Run", "run"),), File("plan.md", code))
        for part in channel.split(card):
            ref = await channel.send(part)
        assert (await replies())[-1]["blocks"][-1]["type"] == "actions"
        await channel.remove_buttons(ref, part)
        first, file, *parts = await replies()
        assert (first["text"], file["files"][0]["name"]) == ("planned", "plan.md")
        assert "\n".join(seen(each["blocks"]) for each in parts) == code
        assert parts[-1]["blocks"][-1]["type"] == "rich_text"
        with pytest.raises(Undeliverable):
            await channel.send(Outbound(Address("slack", "C404"), "hello"))
    finally:
        await channel.close()
