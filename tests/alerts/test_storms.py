"""Many alerts, repeated alerts and alerts that come and go."""

import asyncio
import time
from dataclasses import replace

import pytest

from bot.alerts import updates
from bot.domain.chat import Address
from bot.domain.transcript import Usage
from bot.store import incidents, retention
from tests.fakes.alerts import alert, diagnosis
from tests.fakes.model import call
from tests.fakes.rig import plan
from tests.fakes.waiting import until

FLEET = {
    "hosts": {name: {"address": "127.0.0.1", "port": 1} for name in ("web1", "web2", "db1")},
    "groups": {"web": ["web1", "web2"]},
}


def investigations(bot):
    return sum(len(request.messages) == 1 for request in bot.model.requests)


async def sizes(bot):
    found = sorted(await bot.do(incidents.recent, 1000), key=lambda each: each.id)
    return [len(await bot.do(incidents.alerts_of, each.id)) for each in found]


async def test_alerts_on_related_hosts_or_in_one_group_share_an_investigation(bot, monitoring):
    await monitoring.start(**FLEET)
    await monitoring.send(alert("A", "web1"), alert("B", "web1"), alert("A", "web2"), alert("A", "db1"))
    await monitoring.send(alert("C", "x"), alert("D", "y"), group="the sender's")
    assert (await sizes(bot), investigations(bot)) == ([3, 1, 2], 3)
    assert bot.chat()[0].text.startswith("A, B on web1, web2 (incident 1)\n• A on web1, web2 (2×)")
    await monitoring.wait(601)
    await monitoring.send(alert("E", "web1"))
    assert await sizes(bot) == [3, 1, 2, 1]


async def test_one_that_joins_reaches_the_running_investigation_or_else_a_digest(bot, monitoring):
    await monitoring.start(**FLEET)
    bot.subagent_replies += [call("run_command", command=f"until [ -e {bot.server}/go ]; do sleep 0.1; done"), "Seen."]
    await monitoring.post({"alerts": [alert("First", "web1")]})
    await until(lambda: bot.model.requests)
    await monitoring.post({"alerts": [alert("Second", "web2")]})
    while not all(each.triaged for each in await bot.do(incidents.alerts_of, 1)):
        await asyncio.sleep(0.01)
    (bot.server / "go").touch()
    await bot.settle()
    assert "Second" in bot.model.requests[-1].last_user
    (digest,) = await monitoring.send(alert("Third", "web1"))
    assert digest.text.startswith("1 incident had new alerts") and not digest.silent and investigations(bot) == 1


async def test_one_that_joins_too_late_to_be_read_is_not_passed_off_as_diagnosed(bot, monitoring):
    await monitoring.start(**FLEET)
    answering = asyncio.Event()

    async def slowly(request):
        await answering.wait()
        return plan("fix", bot.counted())

    bot.subagent_replies += [diagnosis(), slowly]
    await monitoring.post({"alerts": [alert("First", "web1")]})
    await until(lambda: len(bot.model.requests) == 2)
    await monitoring.post({"alerts": [alert("Raid", "web1")]})
    while not all(each.triaged for each in await bot.do(incidents.alerts_of, 1)):
        await asyncio.sleep(0.01)
    answering.set()
    await bot.settle()
    assert bot.chat().offering("Run now").text.startswith("First on web1 (incident 1): A debug log")
    assert "1 incident had new alerts" in bot.chat().text


async def test_owners_hear_when_the_alerts_chat_refuses_the_bot(bot, monitoring):
    await monitoring.start({"chat": "telegram:-5"}, model=None)
    await bot.say("/start")
    bot.telegram.fail("sendMessage", 403)
    await monitoring.send(alert())
    await monitoring.send(alert(status="resolved"))
    assert "alerts.sources.prod.chat" in bot.chat().last.text and "DiskFull" in bot.chat().last.text


async def test_an_incident_is_resolved_with_its_last_alert(bot, monitoring):
    await monitoring.start(**FLEET, model=None)
    (posted,) = await monitoring.send(alert("A", "web1"), alert("B", "web2"))
    await monitoring.send(alert("A", "web1", "resolved"), alert("B", "web2"))
    assert "A on web1: resolved" in posted.text and not posted.text.startswith("Resolved")
    await monitoring.send(alert("B", "web2", "resolved"))
    assert posted.text.startswith("Resolved")


async def test_past_the_cap_the_rest_come_as_one_digest_and_none_is_lost(bot, monitoring):
    await monitoring.start(alerts={"investigations_per_hour": 3})
    bodies = [{"alerts": [alert(f"Alert{number}", f"host{number}")]} for number in range(40)]
    assert set(await asyncio.gather(*map(monitoring.post, bodies))) == {200}
    await bot.settle()
    assert (investigations(bot), len(bot.chat())) == (3, 7) and bot.chat().text.count("37 incidents had") == 1
    listed = (await bot.say("/incidents")).file[1]
    assert all(f"Alert{number} on" in listed for number in range(40))
    bot.subagent_replies += [diagnosis(), "No change."]
    said = await bot.tap((await bot.say("/incidents 40")).last, "Investigate")
    assert "A debug log fills /var." in said.last.text
    await monitoring.wait(3601)
    await monitoring.send(alert("Later", "elsewhere"))
    assert investigations(bot) == 5


async def test_a_later_digest_is_a_new_message_that_rings(bot, monitoring):
    await monitoring.start(alerts={"investigations_per_hour": 1}, model=None)
    await monitoring.send(alert("A", "a"), alert("B", "b"))
    assert not await monitoring.send(alert("C", "c"), alert("B", "b", "resolved"))
    assert "resolved" in bot.chat().last.text
    await monitoring.wait(301)
    assert not await monitoring.send(alert("B", "b", start=300))  # it only flaps
    (digest,) = await monitoring.send(alert("D", "d"))
    assert "1 incident had" in digest.text and not digest.silent
    await monitoring.send(alert("B", "b", "resolved", start=300))
    await monitoring.wait(3400)
    assert (await monitoring.send(alert("B", "b", start=3700))).text.startswith("B on b:9100 (incident 2)")


async def test_the_hours_tokens_end_an_investigation_and_hold_back_the_next(bot, monitoring):
    await monitoring.start(alerts={"tokens_per_hour": 1000})
    costly = replace(call("list_dir"), usage=Usage(990, 10))
    said = await monitoring.send(alert("A", "a"), replies=[costly, "Never asked."])
    assert "used up this hour's tokens" in said.last.text and len(bot.model.requests) == 1
    assert "1 incident had" in (await monitoring.send(alert("B", "b"))).text and len(bot.model.requests) == 1
    await bot.tap((await bot.say("/incidents 2")).last, "Investigate")
    assert "Never asked." in bot.chat().last.text


async def test_flapping_does_not_start_over_and_rings_once(bot, monitoring):
    await monitoring.start()
    for start in range(0, 600, 100):
        await monitoring.send(alert(start=start))
        await monitoring.send(alert(start=start, status="resolved"))
    news = [(each.text.partition(":")[0], each.silent) for each in bot.chat()[2:]]
    assert news == [("Resolved", True), ("Firing again", False)] and investigations(bot) == 1
    assert "come back 5 times" in bot.chat()[0].text
    await monitoring.wait(1801)
    assert bot.chat().last.text.startswith("Resolved")
    assert (await monitoring.send(alert(start=2000))).text.startswith("Firing again")


async def test_one_that_has_fired_for_hours_and_blinks_is_the_same_incident(bot, monitoring):
    await monitoring.start(model=None)
    await monitoring.send(alert())
    await monitoring.wait(3 * 3600)
    await monitoring.send(alert(status="resolved"))
    await monitoring.send(alert(start=3 * 3600))
    assert await sizes(bot) == [1]


@pytest.mark.parametrize(
    ("sent", "firing"),
    [
        (["firing", "firing", "resolved", "firing", "resolved"], [False]),  # a cluster's two senders
        (["resolved", "firing"], []),  # a retry that was overtaken
        (["firing", "resolved", 300, "firing"], [True]),  # Prometheus was away
        (["firing+9", "resolved"], [True]),  # the end of an earlier time
        (["firing", "resolved+9"], [False]),
        (["firing", 5 * 86400, "firing"], [True]),  # a reminder
        (["firing", 7200, "firing+7200"], [True, False]),  # a sender that never resolves
        (["firing+99999999", "resolved+99999999", 7200, "firing"], [True, False]),  # a clock that was wrong
    ],
)
async def test_repeats_and_late_news_are_dropped_and_new_trouble_is_not(bot, monitoring, sent, firing):
    await monitoring.start(model=None)
    for each in sent:
        if isinstance(each, int):
            await monitoring.wait(each)
        else:
            status, _, start = each.partition("+")
            await monitoring.send(alert(status=status, start=int(start or 0)))
    assert [each.firing for each in await bot.do(incidents.recent, 9)] == firing


async def test_a_closed_incident_comes_back_if_its_alert_is_sent_again(bot, monitoring):
    await monitoring.start(model=None)
    (posted,) = await monitoring.send(alert())
    await bot.tap((await bot.say("/incidents #1")).last, "Close the incident")
    assert posted.text.startswith("Closed") and "Resolved" not in bot.chat().text
    await monitoring.wait(120)
    assert (await monitoring.send(alert())).text.startswith("Firing again")


async def test_alerts_follow_a_group_that_has_a_new_id(bot, monitoring):
    await monitoring.start({"chat": "telegram:-5"}, model=None)
    await monitoring.send(alert("A", "a"))
    await bot.app.reception.moved(Address("telegram", "-5"), Address("telegram", "-1005"))
    await monitoring.send(alert("B", "b"), alert("A", "a", "resolved"))
    assert "B on b" in bot.chat(-1005).text and "Resolved: A" in bot.chat(-1005).text


async def test_only_ended_incidents_go_with_old_history(bot, monitoring):
    await monitoring.start(model=None)
    await monitoring.send(alert("A", "a"), alert("B", "b"), alert("A", "a", "resolved"))
    await retention.apply(bot.app.services.database, time.time() + 400 * 86400, 365)
    assert await sizes(bot) == [1] and await bot.do(incidents.events_of, 2)
    assert not (await bot.do(incidents.events_of, 1) or await bot.do(incidents.alerts_of, 1))


async def test_an_edit_reads_the_incidents_alerts_once(bot, monitoring, monkeypatch):
    await monitoring.start(**FLEET)
    await monitoring.send(alert("A", "web1"))
    reads, alerts_of = [], incidents.alerts_of
    monkeypatch.setattr(incidents, "alerts_of", lambda *asked: reads.append(asked) or alerts_of(*asked))
    await bot.do(lambda tx: updates.show(tx, bot.app.services.config, incidents.require(tx, 1)))
    assert len(reads) == 1
