"""A two-person host, by every way in; and checks that can write."""

import time

import pytest

from bot.approvals import stops
from bot.domain.chat import Address
from bot.store import audit
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS, plan

GROUP = -5


@pytest.fixture
async def bot(bot, web1):
    hosts = {"web1": web1["web1"] | {"two_person": True}, "web2": web1["web1"]}
    return await bot.start(hosts=hosts, permissions=ALWAYS, telegram=bot.telegram.config(approvers=[1, 2]))


@pytest.mark.parametrize("host", ["web1", "WEB1"])
@pytest.mark.parametrize("tool", ["run_command", "write_file"])
async def test_agent_mode_takes_two_whatever_the_permissions(bot, tool, host):
    arguments = (
        {"command": bot.counted()["command"]}
        if tool == "run_command"
        else {"path": f"{bot.server}/ran", "content": "x\n"}
    )
    await bot.say("/yolo@ourbot on", chat=GROUP, user=1)
    question = (await bot.say("@ourbot do it", call(tool, host=host, **arguments), chat=GROUP, user=1)).last
    assert question.buttons == ["Allow", "Deny"]
    for user in (1, 1, 3):
        await bot.tap(question, "Allow", user=user)
    assert bot.count() == 0
    await bot.tap(question, "Allow", user=2)
    assert bot.count() == 1


async def test_one_person_can_undo_an_edit_but_not_put_it_back(bot):
    write = call("write_file", host="web1", path=f"{bot.server}/ran", content="x\n")
    question = (await bot.say("@ourbot do it", write, chat=GROUP, user=1)).last
    for user in (1, 2):
        await bot.tap(question, "Allow", user=user)
    await bot.say("/undo@ourbot", chat=GROUP, user=1)
    assert "takes a plan" in (await bot.say("/undo@ourbot", chat=GROUP, user=1)).text
    assert bot.count() == 0


async def test_the_second_approver_sees_the_card_first(bot):
    await bot.tap(await bot.propose("record", bot.counted() | {"host": "web1"}), "Run now")
    card = bot.chat(2).last
    assert bot.count() == 0 and bot.counted()["command"] in card.text
    await bot.tap(card, "Run now")
    assert bot.count() == 1


@pytest.mark.parametrize("stop", ["/stop", "/stop record"])
async def test_a_stop_covers_the_first_of_two_approvals(bot, stop):
    bot.telegram.tap(await bot.propose("record", bot.counted() | {"host": "web1"}), "Run now")
    await bot.say(stop)
    said = await bot.tap(bot.chat(2).offering("Run now"), "Run now")
    assert bot.count() == 0 and "second person" in said.text
    await bot.say("/execute record")
    assert bot.count() == 1


async def test_the_first_of_two_hears_that_their_time_is_not_booked(bot):
    await bot.propose("record", bot.counted() | {"host": "web1"})
    assert "no time is booked" in (await bot.say("/execute record in 3 hours")).text


async def test_an_approval_lapses_when_its_giver_is_removed(bot, web1):
    await bot.tap(await bot.propose("record", bot.counted() | {"host": "web1"}), "Run now")
    hosts = {"web1": web1["web1"] | {"two_person": True}}
    await bot.restart(hosts=hosts, telegram=bot.telegram.config(allow=[2, 3], approvers=[1, 2]))
    said = await bot.tap(bot.chat(2).offering("Run now"), "Run now")
    assert bot.count() == 0 and "second person" in said.text


@pytest.mark.parametrize(("host", "taps"), [("web2", [1]), ("web1", [1, 1, 2])])
async def test_verify_shows_a_check_that_may_write_and_asks_first(bot, host, taps):
    check = bot.counted("checked") | {"host": host}
    said = await bot.say(
        "/plan@ourbot x", plan("record", bot.counted() | {"host": host}, checks=[check]), chat=GROUP, user=1
    )
    for user in set(taps):
        await bot.tap(said.last, "Run now", user=user)
    await bot.say("/ask@ourbot", chat=GROUP, user=1)
    said = await bot.say("/verify@ourbot record", chat=GROUP, user=1)
    for user in taps:
        assert bot.count("checked") == 1 and check["command"] in said.last.text
        said = await bot.tap(said.last, "Run the checks", user=user)
    assert bot.count("checked") == 2 and "1 of 1" in said.text


async def test_a_change_that_nobody_was_asked_about_is_on_record(bot):
    await bot.say("do it", call("run_command", host="web2", command=bot.counted()["command"]))
    entries = await bot.do(audit.entries, host="web2")
    assert [(each["event"], each["person"]) for each in entries] == [
        ("change_started", "telegram:1"),
        ("change", "telegram:1"),
    ]
    assert entries[1]["details"] == {"tool": "run_command", "action": bot.counted()["command"], "outcome": "done"}


@pytest.mark.parametrize("since", ["removal", "stop"])
async def test_a_first_allow_lapses_with_its_giver_or_a_stop(bot, web1, since):
    count = call("run_command", host="web1", command=bot.counted()["command"])
    question = (await bot.say("@ourbot do it", count, chat=GROUP, user=2)).last
    await bot.tap(question, "Allow", user=1)
    if since == "removal":
        hosts = {"web1": web1["web1"] | {"two_person": True}}
        await bot.restart(hosts=hosts, telegram=bot.telegram.config(allow=[2], approvers=[1, 2]))
    else:  # it has arrived, and is not handled yet
        await bot.do(stops.note, Address("telegram", str(GROUP)), "", time.time(), time.time())
    assert "second" in (await bot.tap(question, "Allow", user=2)).text
    assert bot.count() == 0
