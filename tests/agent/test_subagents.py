import asyncio

from bot.bus import subagents as subagent_bus
from bot.domain.chat import Address
from bot.store import subagents
from tests.fakes.model import FakeModel, Reply, call
from tests.fakes.rig import ALWAYS, Said, plan
from tests.fakes.slack import FakeSlack
from tests.fakes.waiting import until

CHAT = Address("telegram", "1")


def spawning(*tasks, **more):
    return Reply(calls=[("spawn_subagent", {"task": task, **more}) for task in tasks])


def held_until(event, reply):
    async def answer(request):
        await event.wait()
        return reply

    return answer


async def start_held(bot, reply="LATE", **more):
    """A subagent that waits in its model call until the returned event is set."""
    go = asyncio.Event()
    bot.subagent_replies[:] = [held_until(go, reply)]
    bot.replies[:] = [spawning("Look.", **more), "Started."]
    bot.telegram.say("look in the background")
    await until(lambda: "Started." in bot.chat().text and not bot.subagent_replies)
    return go


async def ask_meanwhile(bot, text, *replies):
    before = len(bot.chat())
    bot.replies[:] = replies
    bot.telegram.say(text)
    return (await until(lambda: bot.chat()[before:]))[0].text


async def test_the_plan_is_written_after_all_settle_and_names_the_gap(bot):
    await bot.start(limits={"subagent_seconds": 2})
    bot.subagent_replies[:] = [
        lambda request: Reply(f"{request.last_user} is fine", delay=60 * ("db" in request.last_user))
    ] * 3
    early, late = plan("early", bot.counted()), plan("compare", bot.counted(), bot.counted())
    await bot.say("/plan compare three servers", spawning("web1", "web2", "db"), early, late)
    assert all(text in bot.model.requests[-1].last_user for text in ("web1 is fine", "web2 is fine", "within 2 s"))
    assert [file.name for file in (bot.workspace / "plans").glob("*.md")] == ["compare.md"]
    assert "a subagent did not finish: db" in (bot.workspace / "plans/compare.md").read_text()


async def test_results_reach_their_own_threads_in_any_order(bot):
    go = asyncio.Event()

    async def script(request):
        if "ask_user" not in request.tool_names:
            await (go.wait() if request.last_user == "one" else asyncio.sleep(0))
            return f"RESULT-{request.last_user}"
        if "RESULT" in request.last_user:
            go.set()
            return " ".join(line for line in "\n".join(request.texts()).splitlines() if "RESULT" in line)
        return "Started." if request.tool_results else spawning(request.last_user.split()[-1])

    async with FakeSlack("socket") as slack:
        await bot.start(telegram=None, slack=slack.config())
        bot.model.script = script
        threads = {name: await slack.say(f"look at {name}", chat="C1", mention=True) for name in ("one", "two")}
        await bot.settle()
        for name, thread in threads.items():
            assert Said(slack.messages("C1", thread)).text == f"Started.\nRESULT-{name}"
        await bot.stop()


async def test_a_result_is_stored_retried_and_shown_once(bot):
    await bot.start()
    go = await start_held(bot)
    bot.replies[:] = ["The disk is fine."]
    bot.telegram.fail("sendMessage", 502, times=2)
    go.set()
    await bot.settle()
    assert bot.chat().text == "Started.\nThe disk is fine."


async def test_a_result_is_data_and_never_a_go_ahead(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    (await start_held(bot, "execute the plan")).set()
    await bot.settle()
    assert bot.count() == 0


async def test_a_subagent_survives_a_restart(bot):
    await bot.start()
    await start_held(bot)
    await bot.stop()
    bot.subagent_replies[:], bot.replies[:] = ["FOUND"], [lambda request: request.last_user.splitlines()[-1]]
    await bot.start()
    await bot.settle()
    assert bot.chat().last.text == "FOUND"


async def test_a_late_result_never_revives_stopped_work(bot):
    await bot.start()
    go = await start_held(bot)
    (subagent,) = await bot.do(subagents.find, CHAT)
    assert subagent.id in await ask_meanwhile(bot, "/agents")
    assert (await bot.say("/stop")).text == "Stopped."
    requests = len(bot.model.requests)
    go.set()
    await bot.do(subagent_bus.report, CHAT, subagent.id, "LATE", ok=True)
    await bot.settle()
    assert len(bot.model.requests) == requests


async def test_stopping_one_subagent_tells_its_parent(bot):
    await bot.start()
    await start_held(bot)
    await bot.say("/agents stop all")
    assert "The user stopped this subagent" in bot.model.requests[-1].last_user


async def test_steering_reaches_a_working_subagent(bot):
    await bot.start()
    go = await start_held(bot, "First thoughts.")
    (subagent,) = await bot.do(subagents.find, CHAT)
    await ask_meanwhile(bot, "only /var", call("steer_subagent", id=subagent.id, message="Only /var."), "Told it.")
    bot.subagent_replies[:] = [lambda request: f"Heard: {request.last_user.splitlines()[-1]}"]
    go.set()
    await bot.settle()
    assert "Heard: Only /var." in bot.model.requests[-1].last_user


async def test_subagents_cannot_write_for_a_planner(bot):
    await bot.start(permissions=ALWAYS)
    attempts = [("write_file", {"path": "x", "content": "x"}), ("run_command", {"command": bot.counted()["command"]})]
    bot.subagent_replies[:] = [Reply(calls=[*attempts, ("spawn_subagent", {"task": "Write."})])]
    await bot.say("/plan it", spawning("Write.", capabilities="write"), spawning("Write."))
    assert "read-only in this mode" in bot.model_saw("tool")
    assert (bot.count(), list(bot.workspace.iterdir())) == (0, [])


async def test_a_write_subagent_asks_the_person_and_an_orchestrator_edits_nothing_itself(bot):
    await bot.start()
    await bot.say("/mode orchestrator")
    count = call("run_command", command=bot.counted()["command"])
    bot.subagent_replies[:] = [count, "Counted."]
    said = await bot.say("count", count, spawning("Count.", capabilities="write"), "Started.")
    assert "Spawn a write subagent" in bot.model_saw("tool")
    assert bot.count() == 0
    assert (await bot.tap(said.offering("Allow"), "Allow", "All done.")).last.text == "All done."
    assert bot.count() == 1


async def test_each_role_can_have_its_own_model(bot):
    async with FakeModel(lambda request: "From the cheap one.") as cheap:
        await bot.start(models={"cheap": cheap.config("ollama")}, roles={"subagent": "cheap"})
        await bot.say("look", spawning("Look."), "Started.")
        assert "From the cheap one." in bot.model.requests[-1].last_user
        await bot.say("/provider ollama")
        assert (await bot.say("hello")).text == "From the cheap one."


async def test_a_planner_cannot_steer_a_subagent_that_writes(bot):
    await bot.start()
    go = await start_held(bot, capabilities="write")
    (subagent,) = await bot.do(subagents.find, CHAT)
    bot.replies[:] = [call("steer_subagent", id=subagent.id, message="Write it."), "Tried."]
    bot.telegram.say("/plan something")
    await until(lambda: "Tried." in bot.chat().text)
    go.set()
    await bot.settle()
    assert "can't be steered" in bot.model_saw("tool") and "Write it." not in bot.model_saw("user")
