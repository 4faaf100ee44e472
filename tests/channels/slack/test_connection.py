import socket

import pytest

from bot.channels.slack.channel import SlackChannel
from bot.channels.slack.settings import SlackConfig
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from tests.fakes.slack import FakeSlack
from tests.fakes.waiting import until


@pytest.mark.parametrize("key", ["bot_token", "app_token"])
async def test_a_wrong_token_is_named(key):
    async with FakeSlack() as slack:
        with pytest.raises(Problem) as caught:
            await SlackChannel(SlackConfig(**slack.config(**{key: "xox-wrong"}))).open()
    told = ENGLISH.tell_plain(caught.value)
    assert f"slack.{key}" in told and "xox-wrong" not in told


async def test_network_trouble_at_the_start_is_reported_and_outlasted(slack, running, desk):
    slack.fail("auth.test", 503, times=2)
    async with running(slack) as channel:
        assert channel.name == ""
        await slack.say("hello")
        assert (channel.name, len(desk.inbox), desk.hears) == ("planbot", 1, True)
    assert "can't be reached" in desk.failures[0]


@pytest.mark.parametrize("warn", [True, False])
async def test_the_socket_comes_back(running, desk, warn):
    async with FakeSlack() as slack, running(slack):
        await slack.say("before")
        slack.fail("apps.connections.open", 500)
        await slack.disconnect(warn)
        await slack.say("after")
        assert [each.text for each in desk.inbox] == ["before", "after"]
        assert desk.failures and desk.hears


async def test_only_fresh_requests_signed_with_our_secret_count(running, desk):
    async with FakeSlack("http") as slack, running(slack):
        payload = {"type": "event_callback", "team_id": "T1", "event": slack.message("execute the plan")}
        assert await slack.deliver("events_api", payload, secret="another") is None
        assert await slack.deliver("events_api", payload, age=600) is None
        assert await slack.deliver("events_api", [1]) is None
        assert desk.inbox == []
        assert await slack.deliver("events_api", {"type": "url_verification", "challenge": "c"}) == {"challenge": "c"}
        assert await slack.deliver("events_api", payload) == {}


async def test_a_taken_port_is_reported_and_used_once_it_is_free(running, desk):
    async with FakeSlack("http") as slack:
        taken = socket.create_server(("127.0.0.1", int(slack.config()["listen"].partition(":")[2])))
        async with running(slack):
            with taken:
                await until(lambda: desk.failures)
            await slack.say("hello")
    assert "slack.listen" in desk.failures[0] and len(desk.inbox) == 1
