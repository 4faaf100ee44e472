from bot.domain.chat import Address, Button, Outbound
from tests.fakes.slack import BOT

ALERT = {"title": "[FIRING] disk", "text": "web1 &gt; 90%", "fields": [{"title": "Mount", "value": "/var"}]}


def bold(text):
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text, "style": {"bold": True}}]}
    return {"type": "rich_text", "elements": [section]}


async def test_a_pasted_table_arrives_with_its_question_or_alone(slack, channel, desk):
    rows = [[bold("host"), None, bold("port")], [{"type": "raw_text", "text": text} for text in ("web1", "<a>", "80")]]
    pasted = [{"id": 1, "fallback": "[no preview available]", "blocks": [{"type": "table", "rows": rows}]}]
    await slack.event(slack.message("check these", attachments=pasted))
    await slack.event(slack.message("", attachments=pasted))
    table = "```\nhost\t\tport\nweb1\t<a>\t80\n```"
    assert [message.text for message in desk.inbox] == [f"check these\n{table}", table]


async def test_a_mention_under_an_alert_brings_the_alert_once(slack, channel, desk):
    alert = slack.message("", chat="C1", user="UALERTS", bot_id="B2", attachments=[ALERT])["ts"]
    await slack.say("plan fix this", chat="C1", thread=alert, mention=True)
    await slack.say("and quickly", chat="C1", thread=alert)
    assert [message.quoted for message in desk.inbox] == ["[FIRING] disk\nweb1 > 90%\nMount\n/var", ""]


async def test_a_reply_under_a_card_quotes_all_of_it_until_the_bot_has_spoken_there(slack, running, desk):
    card = Outbound(Address("slack", "D1"), "я" * 2500 + " `workspace/plans/a.md`", (Button("Run", "run"),))
    async with running(slack) as channel:
        ts = await channel.send(card)
        await slack.say("run it", thread=ts)
        await channel.send(Outbound(Address("slack", "D1", ts), "Another plan."))
    async with running(slack):
        await slack.say("run it", thread=ts)
    assert [message.quoted for message in desk.inbox] == ["я" * 2500 + " workspace/plans/a.md", ""]


async def test_a_thread_that_cannot_be_read_still_gets_its_message_through(slack, channel, desk):
    alert = slack.message("disk full", chat="C1", user="U2")["ts"]
    slack.fail("conversations.replies", 500, times=2)
    assert await slack.event(slack.message(f"<@{BOT}> why?", chat="C1", thread=alert), attempts=[0])
    assert [(message.text, message.quoted) for message in desk.inbox] == [("why?", "")]
