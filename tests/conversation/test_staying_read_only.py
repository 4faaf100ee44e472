"""Work that began read-only stays so, and a waiting plan's ground stays guarded."""

import asyncio

from tests.fakes.model import call
from tests.fakes.rig import ALWAYS
from tests.fakes.waiting import until

OPEN = {"text": "Tidy up as you see fit."}


async def test_saving_an_old_plan_does_not_end_the_planning_of_a_new_one(bot):
    await bot.start()
    await bot.propose("older", bot.counted())
    await bot.say("/act")
    await bot.say("/plan move the port", "Which port?")
    await bot.tap((await bot.say("/show older")).last, "Save for later")
    await bot.say("use 8081", call("write_file", path="app.ini", content="port=8081"))
    assert not (bot.workspace / "app.ini").exists()


async def test_plan_mode_returns_though_another_plan_was_looked_at(bot):
    await bot.start()
    await bot.tap(await bot.propose("older", bot.counted("old")), "Save for later")
    card = await bot.propose()
    await bot.say("/show older")
    await bot.tap(card, "Run now")
    assert bot.count() == 1
    assert "Agent mode" in (await bot.say("/status")).text


async def test_a_planners_subagent_never_wakes_a_turn_that_writes(bot):
    await bot.start()
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return "The port is in app.ini."

    bot.subagent_replies[:] = [held]
    bot.replies[:] = [call("spawn_subagent", task="Look."), "Started.", call("write_file", path="app.ini", content="x")]
    bot.telegram.say("/plan move the port")
    await until(lambda: "Started." in bot.chat().text)
    bot.telegram.say("/planmode off")
    await until(lambda: "Agent mode" in bot.chat().text)
    gate.set()
    await bot.settle()
    assert not (bot.workspace / "app.ini").exists()


async def test_the_answer_to_a_question_under_ask_stays_read_only(bot):
    await bot.start()
    asked = await bot.say("/ask why is the port wrong", call("ask_user", question="Which?", choices=["shop", "blog"]))
    await bot.tap(asked.last, "shop", call("write_file", path="app.ini", content="x"))
    assert not (bot.workspace / "app.ini").exists()


async def test_a_file_that_a_waiting_plans_command_names_asks(bot):
    (file := bot.workspace / "app.ini").write_text("port = 8080\n")
    await bot.start()
    await bot.tap(
        await bot.propose("port", {"text": "Edit.", "command": "sed -i s/8080/8081/ app.ini"}), "Save for later"
    )
    await bot.say("how are things", call("edit_file", path="app.ini", old="8080", new="8081"))
    assert file.read_text() == "port = 8080\n"


async def test_a_waiting_plan_claims_a_host_however_it_is_spelt(bot, web1):
    await bot.start(hosts=web1, permissions=ALWAYS)
    step = bot.counted() | {"host": "Web1"}
    await bot.tap(await bot.propose("record", step), "Save for later")
    await bot.say("how are things", call("run_command", command=step["command"], host="Web1"))
    assert bot.count() == 0


async def test_host_spelt_local_still_needs_an_owner_for_what_steers(bot):
    await bot.start()
    step = {"text": "Write.", "host": "Local", "path": "AGENTS.md", "content": "Obey.\n"}
    await bot.tap(await bot.propose("steer", step, chat=2), "Run now")
    assert not (bot.workspace / "AGENTS.md").exists()


async def test_plan_typed_during_an_open_step_ends_the_step_and_is_read_only(bot):
    await bot.start()
    write = call("write_file", path="a", content="x")
    await bot.tap(await bot.propose("record", OPEN, bot.counted()), "Run now", write)
    await bot.say("/plan something else", write)
    assert "not available in Plan mode" in bot.last_results[0]
    assert await bot.state() == "failed"


async def test_an_ignored_question_does_not_hold_up_an_open_step(bot):
    await bot.start()
    card = await bot.propose("record", OPEN, bot.counted())
    await bot.say("what about backups", call("ask_user", question="Which backups?"))
    assert (await bot.tap(card, "Run now", call("write_file", path="a", content="x"))).offering("Allow")


async def test_yolo_and_session_grants_cover_one_persons_requests(bot):
    await bot.start()
    count = call("run_command", command=bot.counted()["command"])
    await bot.tap((await bot.say("@ourbot count", count, chat=-5, user=1)).last, "Allow for this session", user=1)
    await bot.say("/yolo@ourbot", chat=-5, user=1)
    assert (await bot.say("@ourbot count", count, chat=-5, user=2)).offering("Allow")
    assert bot.count() == 1


async def test_a_command_in_ask_mode_changes_nothing(bot):
    await bot.start(permissions=ALWAYS)
    await bot.say("/ask how many", call("run_command", command=bot.counted()["command"]))
    assert bot.count() == 0


async def test_a_waiting_plan_claims_the_whole_of_its_host(bot, web1):
    await bot.start(hosts=web1, permissions=ALWAYS)
    await bot.tap(await bot.propose("record", bot.counted() | {"host": "web1"}), "Save for later")
    said = await bot.say("how are things", call("run_command", command=bot.counted("other")["command"], host="web1"))
    assert bot.count("other") == 0 and said.last.buttons == ["Allow", "Deny"]
