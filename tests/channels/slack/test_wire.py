"""A whole conversation, held against slack_sdk's own models and the arguments that its methods declare."""

import inspect

import pytest
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models import blocks as kit
from slack_sdk.models.views import View
from slack_sdk.web.async_client import AsyncWebClient

from bot.bus import typing
from bot.channels.slack import api, progress
from tests.fakes import slack as fake
from tests.fakes.model import Reply, call
from tests.fakes.rig import Said, plan
from tests.fakes.waiting import until

REPORT = (
    "# Disks\n\n| a | b |\n|---|---|\n| <1> | 🙂 & |\n\n> **so** ~~or~~ [see](https://example.org)\n\n```bash\n"
    + ("df -h <!here> 🙂\n" * 300 + "```")
)
RICH = {
    model.type: model
    for model in (
        kit.RichTextSectionElement,
        kit.RichTextQuoteElement,
        kit.RichTextPreformattedElement,
        kit.RichTextElementParts.Text,
        kit.RichTextElementParts.Link,
    )
}


def declared(function):
    return set(inspect.signature(function).parameters)


def check_rich(element):
    """The SDK passes these through unread, so each is held against its own model."""
    model, fields = RICH[element["type"]], {name: element[name] for name in element.keys() - {"type"}}
    assert set(fields) <= declared(model)
    model(**fields).validate_json()
    kit.RichTextElementParts.TextStyle(**element.get("style", {}))
    for inner in element.get("elements", ()):
        check_rich(inner)


def check(method, arguments):
    assert set(arguments) <= declared(getattr(AsyncWebClient, method.replace(".", "_")))
    if view := arguments.get("view"):
        assert View(**view).to_dict() == view
    for block in (view or arguments).get("blocks", ()):
        assert kit.Block.parse(block).to_dict() == block  # a model drops what it doesn't know
        for element in block["elements"] if block["type"] == "rich_text" else ():
            check_rich(element)


@pytest.mark.parametrize(
    "arguments",
    [
        {"silent": True},
        {"blocks": [{"type": "header", "text": {"type": "plain_text", "text": "x" * 151}}]},
        {"blocks": [{"type": "divider", "colour": "red"}]},
        {"blocks": [{"type": "rich_text", "elements": [{"type": "rich_text_quote", "elements": [], "depth": 1}]}]},
    ],
)
def test_the_check_notices_what_is_unknown_or_too_long(arguments):
    with pytest.raises((AssertionError, SlackObjectFormationError)):
        check("chat.postMessage", arguments)


async def test_every_call_fits_the_sdks_models(bot, monkeypatch, caplog):
    monkeypatch.setattr(typing, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(typing, "REFRESH_SECONDS", 0.01)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_DRAFTS", 0.01)
    monkeypatch.setattr(api, "BURST", fake.POSTING_BURST)
    async with fake.FakeSlack(agent=True) as slack:
        await bot.start(telegram=None, slack=slack.config())

        async def after(action, *replies):
            bot.replies[:] = replies
            result = await action
            await bot.settle()
            return result

        slack.not_in = {"D2AND1"}
        await after(slack.say("/plan record a run", chat="D2AND1"), plan("record", bot.counted()))
        card = Said(slack.messages()).offering("Run now")
        await slack.tap(card, next(label for label, each in card.ever_offered.items() if "ask" in each["action_id"]))
        await after(slack.submit("twice"), plan("record", bot.counted(), bot.counted(), tool="update_plan"))
        await slack.event({"type": "app_home_opened", "user": "U1", "tab": "home"})
        await after(slack.tap(Said(slack.messages()).offering("Run now"), "Run now"))
        assert bot.count() == 2

        (bot.workspace / "notes.txt").write_text("some notes")
        upload = slack.message("read this", subtype="file_share", files=[slack.connect_file("app.log", b"boom")])
        await after(slack.event(upload), call("send_file", path="notes.txt"), REPORT)
        assert "boom" in bot.model_saw("user")

        bot.replies[:] = [Reply("One word after another. " * 20, chunk_delay=0.05, breaks="stall")]
        thread = await slack.say("alert", chat="C1")
        await slack.say("tell me more", chat="C1", thread=thread, mention=True)
        await until(lambda: slack.called("chat.appendStream"))
        stop = {"type": "agent_session_stopped", "channel": "C1", "user": "U1", "thread_ts": thread, "event_ts": thread}
        await after(slack.event(stop))
        await until(lambda: set(slack.statuses.values()) == {"active"})
        assert [each.text for each in slack.messages("C1", thread)] == ["Stopped."]

        slack.agent, bot.replies[:] = False, [Reply(breaks="stall")]
        await slack.say("and now?")
        await until(lambda: slack.lines)
        await bot.stop()

    calls = [each for each in slack.calls if each.method != "download"]
    for each in calls:
        check(each.method, each.arguments)
    served = {name[4:].replace("_", ".") for name in vars(fake.FakeSlack) if name.startswith("_on_")}
    assert served == {each.method for each in calls}
    assert (slack.notified, "plain text" in caplog.text) == ([], False)
