"""What a person sees while the bot works, and how often their phone rings."""

import asyncio

from bot.conversation import inbox
from bot.runs import detached, report
from tests.fakes.model import call
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import until


async def test_a_failed_run_of_five_steps_rings_once_and_leads_with_the_cause(bot):
    await bot.start()
    write = {"text": "Write the config.", "path": str(bot.server / "shop.ini"), "content": "port = 1\n"}
    fail = {"text": "Migrate.", "command": "echo starting; echo 'ERROR: no space left on device' >&2; echo bye; exit 3"}
    said = await bot.tap(await bot.propose("five", write, bot.counted(), fail, bot.counted(), bot.counted()), "Run now")
    (ringing,) = [message for message in said if not message.silent]
    first = ringing.text.splitlines()[0]
    assert first.endswith("failed. Step 3, Migrate: failed, exit code 3. ERROR: no space left on device")
    assert (
        "Half changed: this machine. Steps 1–2 have taken effect" in ringing.text
        and "Steps 4–5 did not start." in ringing.text
    )
    assert ringing.buttons == ["Retry", "Skip", "Undo", "Find the cause"]
    await bot.tap(ringing, "Find the cause", "The disk is full.")
    assert "no space left" in bot.model.requests[-1].last_user and "Undo" in ringing.buttons


async def test_a_receipt_that_comes_with_a_file_rings_once_too(bot):
    await bot.start()
    write = {"text": "Write.", "path": str(bot.server / "long"), "content": "a line\n" * 900}
    said = await bot.tap(await bot.propose("long", write, {"text": "Fail.", "command": "false"}), "Run now")
    assert said.file and ["failed" in message.text for message in said if not message.silent] == [True]


async def test_six_looks_share_one_quiet_message(bot):
    await bot.start(secrets={"db": "hunter2hunter2"})
    looks = [call("run_command", command=f"echo {number}{' ' * 60}{'x' * 50} hunter2hunter2") for number in range(6)]
    said = await bot.say("/ask what is up?", *looks, "Nothing.")
    assert [message.silent for message in said] == [True, False]
    assert all(f"echo {number}" in said[0].text for number in range(6)) and "hunter2" not in "".join(said[0].versions)


async def test_a_running_step_shows_its_time_its_last_line_and_a_lost_connection(bot, tmp_path, monkeypatch):
    monkeypatch.setattr(detached, "WATCH_SECONDS", 2)
    monkeypatch.setattr(report, "LONG_SECONDS", 1)
    with Sshd(tmp_path / "ssh") as server:
        await bot.start(hosts={"web1": server.config})
        step = f"echo one; printf 'copied 40%%\\342\\200\\256\\n'; until [ -e {bot.server}/go ]; do sleep 0.1; done"
        bot.telegram.tap(await bot.propose("slow", {"text": "Copy.", "host": "web1", "command": step}), "Run now")
        await until(lambda: "running for 0:0" in bot.chat().last.text and "copied 40%\\u202e" in bot.chat().last.text)
        keys = server.authorized_keys.read_text()
        server.authorized_keys.write_text("")
        server.drop_connections()
        await until(lambda: "The connection is lost" in bot.chat().last.text)
        server.authorized_keys.write_text(keys)
        (bot.server / "go").touch()
        await bot.settle()
        assert await bot.state("slow") == "done"


async def test_a_correction_is_acknowledged_and_reaches_the_model_at_its_next_round(bot, monkeypatch):
    monkeypatch.setattr(inbox, "BUSY_SECONDS", 0)
    await bot.start()
    look = call("run_command", command=f"until [ -e {bot.server}/go ]; do sleep 0.05; done")
    bot.replies[:] = [look, "It is web2, then.", "Hello, you."]
    bot.telegram.say("/ask@ourbot is web1 full?", chat=-5, user=1)
    await until(lambda: "Looking at" in bot.chat(-5).text)
    bot.telegram.say("@ourbot no", chat=-5, user=1)
    bot.telegram.say("@ourbot sorry, I meant web2", chat=-5, user=1)
    bot.telegram.say("@ourbot and what about the disk of db9?", chat=-5, user=2)
    await until(lambda: "take that in" in bot.chat(-5).text and "when this turn ends" in bot.chat(-5).text)
    await asyncio.to_thread((bot.server / "go").touch)
    await bot.settle()
    _, second, third = bot.model.requests
    assert "I meant web2" in second.last_user and "db9" not in second.last_user and "db9" in third.last_user
    assert "".join(third.texts("user")).count("I meant web2") == 1


async def test_a_cycle_of_different_failing_calls_is_stopped_early(bot):
    await bot.start()
    said = await bot.say("look", *[call("read_file", path=f"missing-{number % 4}") for number in range(40)])
    assert "keeps repeating read_file" in said.last.text and len(bot.model.requests) == 10


async def test_a_step_that_failed_and_was_skipped_may_have_changed_something(bot):
    await bot.start()
    fail = {"text": "Fail.", "command": f"{bot.counted()['command']}; false"}
    first = (await bot.tap(await bot.propose("record", fail, fail), "Run now")).last
    assert "No earlier step" in first.text and "No earlier step" not in (await bot.tap(first, "Skip")).text
