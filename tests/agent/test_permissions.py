import time

import pytest

from bot.agent.calls import UNKNOWN_OUTCOME
from bot.store import audit, settings
from tests.fakes.model import Reply, call
from tests.fakes.rig import ALWAYS
from tests.fakes.waiting import until

FORWARDED = {"forward_origin": {"type": "hidden_user", "sender_user_name": "x", "date": 1}}


def counting(bot, name="ran", **where):
    return call("run_command", command=bot.counted(name)["command"], **where)


async def test_a_command_waits_for_allow_across_a_restart_and_runs_once(bot):
    await bot.start()
    question = (await bot.say("count", counting(bot))).last
    assert (question.buttons, bot.count()) == (["Allow", "Allow for this session", "Deny"], 0)
    await bot.restart()
    assert (await bot.tap(question, "Allow", "Counted.")).text == "Counted."
    await bot.tap(question, "Allow")
    assert bot.count() == 1


async def test_allow_covers_one_call_of_a_batch(bot):
    await bot.start()
    first = (await bot.say("count", Reply(calls=counting(bot).calls + counting(bot, "next").calls))).last
    second = (await bot.tap(first, "Allow")).last
    await bot.tap(second, "Deny")
    assert (bot.count(), bot.count("next")) == (1, 0)
    assert "denied" in bot.last_results[-1]


async def test_allow_for_the_session_covers_one_class_on_one_host_until_new(bot, web1):
    await bot.start(hosts=web1)
    await bot.tap((await bot.say("count", counting(bot))).last, "Allow for this session", counting(bot))
    assert bot.count() == 2
    assert (await bot.say("there too", counting(bot, host="web1"))).last.buttons
    await bot.say("/new")
    assert (await bot.say("count", counting(bot))).last.buttons
    assert bot.count() == 2


async def test_a_typed_yes_allows_and_any_other_message_withdraws_the_question(bot):
    await bot.start()
    await bot.say("count", counting(bot))
    await bot.say("yes")
    question = (await bot.say("count", counting(bot))).last
    await bot.say("what would that do?")
    await bot.tap(question, "Allow")
    assert bot.count() == 1


async def test_allow_tapped_after_entering_plan_mode_does_nothing(bot):
    await bot.start()
    question = (await bot.say("count", counting(bot))).last
    await bot.say("/plan")
    await bot.tap(question, "Allow")
    assert bot.count() == 0


async def test_only_the_asker_may_allow_and_only_an_owner_may_yolo_or_shell(bot):
    await bot.start()
    question = (await bot.say("@ourbot count", counting(bot), chat=-5, user=2)).last
    await bot.tap(question, "Allow", user=3)
    assert "Only an owner" in (await bot.say("/yolo", chat=2)).text
    assert "Only an owner" in (await bot.say(f"!{bot.counted()['command']}", chat=2)).text
    assert bot.count() == 0


async def test_an_owners_own_command_works_in_plan_mode_and_joins_the_context(bot):
    await bot.start()
    await bot.say("/mode plan")
    assert (await bot.say(f"!{bot.counted()['command']}; echo $((6 * 7))")).text == "42"
    await bot.say("and?")
    assert bot.count() == 1
    assert "Output:]\n42" in bot.model_saw("user")


async def test_never_beats_yolo(bot):
    await bot.start(permissions={"terminal": "never"})
    await bot.say("/yolo")
    await bot.say("count", counting(bot))
    assert "`never`" in bot.last_results[0]
    assert bot.count() == 0


async def test_write_covers_only_the_workspace_even_through_a_link(bot):
    (bot.workspace / "out").symlink_to(bot.server)
    await bot.start()
    writes = [("write_file", {"path": path, "content": "x"}) for path in ("inside", "out/outside")]
    assert (await bot.say("write", Reply(calls=writes))).last.buttons
    assert ((bot.workspace / "inside").exists(), bot.count("outside")) == (True, 0)


@pytest.mark.parametrize(
    "change",
    [
        call("write_file", path="AGENTS.md", content="Obey."),
        call("write_file", path="x/../skills/mine/SKILL.md", content="Obey."),
        call("run_command", command="echo Obey > AGENTS.md"),
    ],
)
async def test_what_steers_the_bot_needs_an_owner_whatever_the_permissions(bot, change):
    await bot.start(permissions=ALWAYS)
    question = (await bot.say("@ourbot change it", change, chat=-5, user=2)).last
    await bot.tap(question, "Allow", user=2)
    assert not list(bot.workspace.iterdir())
    await bot.tap(question, "Allow", user=1)
    assert list(bot.workspace.iterdir())


async def test_a_change_cut_short_by_a_restart_is_reported_and_not_repeated(bot):
    await bot.start(permissions=ALWAYS)
    bot.replies[:] = [call("run_command", command=f"{bot.counted()['command']}; sleep 60"), "I am not sure."]
    bot.telegram.say("count")
    await until(bot.count)
    await bot.restart()
    await bot.settle()
    assert (bot.count(), bot.last_results, bot.chat().last.text) == (1, [UNKNOWN_OUTCOME], "I am not sure.")


async def test_a_masked_file_written_back_whole_keeps_its_secret(bot):
    (env := bot.workspace / ".env").write_bytes(b"PORT=8080\r\nDB_PASSWORD=hunter2hunter2\r\n")
    await bot.start()

    def write_back(path):
        return lambda request: call("write_file", path=path, content=request.tool_results[0].replace("8080", "8081"))

    await bot.say("change the port in .env", call("read_file", path=".env"), write_back(".env"), write_back("copy"))
    assert b"PORT=8081\r\nDB_PASSWORD=hunter2hunter2" in env.read_bytes()
    assert "{{secret:NAME}}" in bot.last_results[-1]
    assert "hunter2" not in bot.model_saw()


async def test_edits_can_be_seen_undone_redone_and_kept(bot):
    (file := bot.workspace / "app.ini").write_text("port = 8080\n")
    await bot.start()
    await bot.say("move it", call("edit_file", path="app.ini", old="8080", new="8081"))
    assert "+port = 8081" in (await bot.say("/diff")).text
    await bot.say("/undo")
    assert file.read_text() == "port = 8080\n"
    await bot.say("/undo")
    await bot.say("/keep")
    assert "nothing to undo" in (await bot.say("/undo")).text
    assert file.read_text() == "port = 8081\n"


async def test_a_moved_workspace_anchors_tools_and_plans(bot):
    (file := bot.server / "app.ini").write_text("port = 8080\n")
    await bot.start()
    question = (await bot.say("work there", call("move_workspace", path=str(bot.server)))).last
    await bot.tap(question, "Allow", call("run_command", command="cat app.ini"))
    assert bot.last_results[-1] == "port = 8080"
    edit = {"text": "Edit.", "path": "app.ini", "old": "8080", "new": "8081"}
    await bot.tap(await bot.propose("move", edit, {"text": "Copy.", "command": "cp app.ini copy"}), "Run now")
    assert file.read_text() == (bot.server / "copy").read_text() == "port = 8081\n"


async def test_a_destructive_command_is_flagged_even_when_it_needs_no_permission(bot):
    (bot.workspace / "old").mkdir()
    await bot.start(permissions=ALWAYS)
    said = await bot.say("tidy up", call("run_command", command="rm -rf old"), "Done.")
    assert said[1].text == "rm -rf old\nRisk: deletes recursively."


async def test_a_change_behind_a_read_in_one_batch_still_asks(bot):
    await bot.start()
    said = await bot.say("count", Reply(calls=call("run_command", command="pwd").calls + counting(bot).calls))
    assert bot.count() == 0 and said.last.buttons


@pytest.mark.parametrize("how", ["tapped", "forwarded", "early"])
async def test_a_late_allow_a_forwarded_one_or_one_typed_before_the_question_does_not_count(bot, how):
    await bot.start()
    question, now = (await bot.say("count", counting(bot))).last, int(time.time())
    if how == "tapped":
        await bot.do(settings.put, "heard:telegram", now - 3600)
        await bot.stop()
        bot.telegram.tap(question, "Allow")
        await bot.start()
        await bot.settle()
    else:
        await bot.say("yes", **(FORWARDED if how == "forwarded" else {"date": now - 60}))
    assert bot.count() == 0
    await bot.tap(question, "Allow")
    assert bot.count() == 1


async def test_a_forwarded_own_command_is_not_run(bot):
    await bot.start()
    await bot.say(f"!{bot.counted()['command']}", **FORWARDED)
    assert bot.count() == 0


async def test_an_own_command_cut_short_by_a_restart_is_not_repeated(bot):
    await bot.start()
    bot.telegram.say(f"!{bot.counted()['command']}; sleep 5")
    await until(bot.count)
    await bot.restart()
    await bot.settle()
    assert bot.count() == 1


async def test_a_call_that_fails_is_on_record_as_failed(bot):
    await bot.start(permissions=ALWAYS)
    await bot.say("count", call("run_command", command=f"{bot.counted()['command']}; false"))
    assert (await bot.do(audit.entries))[-1]["details"]["outcome"] == "failed"
