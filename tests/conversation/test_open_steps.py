from tests.fakes.model import Reply, call
from tests.fakes.rig import ALWAYS, plan

OPEN = {"text": "Tidy up as you see fit."}


async def test_all_done_without_a_call_is_not_run(bot):
    await bot.start()
    said = await bot.tap(await bot.propose("record", OPEN, bot.counted()), "Run now", "All done!")
    assert "Tidy up as you see fit: not run" in said.text
    assert (await bot.state(), bot.count()) == ("failed", 0)


async def test_a_failing_check_fails_the_run_whatever_the_model_claims(bot):
    await bot.start()
    card = (await bot.say("/plan x", plan("record", OPEN, checks=[{"text": "Works.", "command": "exit 1"}]))).last
    amendment = (await bot.tap(card, "Run now", call("write_file", path="a", content="x"))).last
    assert "Works: failed, exit code 1" in (await bot.tap(amendment, "Allow", "Success!")).text
    assert await bot.state() == "failed"


async def test_each_change_is_an_amendment_and_the_receipt_sets_planned_beside_done(bot):
    (script := bot.workspace / "deploy.sh").write_text("deploy\n")
    (folder := bot.workspace / "old").mkdir()
    await bot.start(permissions=ALWAYS)
    await bot.say("/yolo")
    edit, remove = (
        call("edit_file", path="deploy.sh", old="deploy", new="skip"),
        call("run_command", command="rm -r old"),
    )
    first = (await bot.tap(await bot.propose("record", OPEN, bot.counted()), "Run now", edit)).last
    assert first.text.startswith("Amendment")
    assert (first.buttons, script.read_text()) == (["Allow", "Deny"], "deploy\n")
    await bot.restart()
    second = (await bot.tap(first, "Allow", remove)).last
    receipt = (await bot.tap(second, "Deny", "Edited it.")).last.text
    assert "Tidy up as you see fit: done\nDone: change deploy.sh" in receipt
    assert (folder.exists(), bot.count()) == (True, 1)
    await bot.say("/undo")
    assert script.read_text() == "deploy\n"


async def test_a_denied_edit_cannot_be_got_round_by_a_rename(bot, web1):
    (keys := bot.server / "authorized_keys").write_text("old key\n")
    await bot.start(hosts=web1, permissions=ALWAYS)
    card = await bot.propose("record", OPEN | {"host": "web1"}, bot.counted())
    edit = (await bot.tap(card, "Run now", call("write_file", path=str(keys), content="", host="web1"))).last
    assert "way in" in edit.text
    rename = (await bot.tap(edit, "Deny", call("run_command", command=f"mv {keys} {keys}.old", host="web1"))).last
    assert "way in" in rename.text
    await bot.tap(rename, "Deny", "I could not.")
    assert (keys.read_text(), await bot.state()) == ("old key\n", "failed")


async def test_talking_during_a_step_does_not_loosen_it(bot):
    await bot.start(permissions=ALWAYS)
    count = call("run_command", command=bot.counted("side")["command"])
    await bot.tap(await bot.propose("record", OPEN, bot.counted()), "Run now", count)
    assert (await bot.say("why is that needed at all?", count)).last.text.startswith("Amendment")
    await bot.say("/stop")
    assert (await bot.state(), bot.count("side"), bot.count()) == ("stopped", 0, 0)


async def test_after_compaction_the_request_holds_the_exact_plan_and_the_position(bot):
    await bot.start()
    steps = [{"text": f"Write file {number}."} for number in range(1, 7)]
    said = await bot.tap(await bot.propose("six", *steps), "Run now", call("write_file", path="1", content="x"))
    for number in range(2, 7):
        if number == 5:
            bot.side_replies[:] = ["A summary that forgets the plan."]
            await bot.say("/compact")
        said = await bot.tap(
            said.offering("Allow"), "Allow", "Done.", call("write_file", path=str(number), content="x")
        )
    request = bot.model.requests[-1]
    assert "forgets the plan" in request.texts("user")[0]
    assert "Step 6 has no exact action" in request.system
    assert (bot.workspace / "plans/six.md").read_text().strip() in request.system
    await bot.tap(said.offering("Allow"), "Allow", "Done.")
    assert await bot.state("six") == "done"


async def test_orchestrate_hands_open_steps_to_subagents_whose_changes_ask_too(bot):
    await bot.start(permissions=ALWAYS)
    bot.subagent_replies[:] = [call("write_file", path="made", content="x"), "Made it."]
    spawn = Reply(calls=[("spawn_subagent", {"task": "Make it.", "capabilities": "write"})])
    said = await bot.tap(await bot.propose("record", OPEN, bot.counted()), "Orchestrate", spawn, "Started.")
    assert (await bot.state(), (bot.workspace / "made").exists()) == ("running", False)
    await bot.tap(said.offering("Allow"), "Allow", "It is made.")
    assert (await bot.state(), bot.count()) == ("done", 1)


async def test_a_failure_offers_a_read_only_diagnosis_that_ends_in_a_revision(bot):
    await bot.start(permissions=ALWAYS)
    card = await bot.propose("record", {"text": "Fail.", "command": "echo no disk; exit 3"}, bot.counted())
    offer = (await bot.tap(card, "Run now")).offering("Find the cause")
    sneak = call("run_command", command=bot.counted()["command"])
    said = await bot.tap(offer, "Find the cause", sneak, plan("record", bot.counted(), tool="update_plan"))
    assert "no disk" in bot.model_saw("user")
    assert "revision 2" in said.last.text
    assert bot.count() == 0


async def test_drift_offers_a_replan_with_the_difference(bot):
    (file := bot.workspace / "app.ini").write_text("port = 8080\nworkers = 2\n")
    await bot.start()
    edit = {"text": "Edit.", "path": "app.ini", "old": "8080", "new": "8081"}
    card = await bot.propose("record", edit, bot.counted())
    file.write_text("port = 8080\nworkers = 16\n")
    question = (await bot.tap(card, "Run now")).last
    assert question.buttons == ["Re-plan", "Run anyway", "Cancel"]
    same_again = plan("record", edit, bot.counted(), tool="update_plan")
    card = (await bot.tap(question, "Re-plan", same_again)).last
    assert "+workers = 16" in bot.model_saw("user")
    await bot.tap(card, "Run now")
    assert file.read_text() == "port = 8081\nworkers = 16\n"


async def test_step_by_step_asks_before_each(bot):
    await bot.start()
    first = (await bot.tap(await bot.propose(), "Step by step")).offering("Run this step")
    assert bot.count() == 0
    await bot.tap(first, "Run this step")
    assert (bot.count(), bot.count("other")) == (1, 0)
