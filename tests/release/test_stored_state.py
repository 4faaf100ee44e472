"""What was waiting, under way or done before an upgrade goes on after it. Only the chat drives the bot."""

import time

from bot.store.tables import jobs


async def test_nothing_moves_until_a_person_says_so(upgraded):
    trails = {file.stem: file.read_text().split() for file in upgraded.bot.workspace.glob("*.trail")}
    assert trails == {"finished": ["one", "two"], "failed": ["one"], "reviewed": ["one"], "interrupted": ["one", "two"]}
    states = {"saved": "approved", "waiting": "pending", "finished": "done", "failed": "failed"}
    assert {slug: await upgraded.state(slug) for slug in states} == states
    assert await upgraded.state("interrupted") == "interrupted"


async def test_a_saved_plan_runs_on_its_stored_approval(upgraded):
    await upgraded.say("saved", "/execute saved")
    assert (upgraded.trail("saved"), await upgraded.state("saved")) == (["one", "two"], "done")
    assert (upgraded.bot.workspace / "saved.ini").read_bytes() == b"port = 81\n"


async def test_a_saved_plan_notices_what_has_changed_since_it_was_filed(upgraded):
    (file := upgraded.bot.workspace / "saved.ini").write_bytes(b"port = 80\nadded = since\n")
    await upgraded.say("saved", "/execute saved")
    assert (upgraded.trail("saved"), file.read_bytes()) == ([], b"port = 80\nadded = since\n")
    await upgraded.tap("saved", "Run anyway")
    assert (upgraded.trail("saved"), file.read_bytes()) == (["one", "two"], b"port = 81\nadded = since\n")


async def test_a_waiting_cards_old_button_runs_it_once(upgraded):
    card = upgraded.chat("waiting").offering("Run now")
    for _ in range(2):
        await upgraded.bot.tap(card, "Run now")
        assert (upgraded.trail("waiting"), await upgraded.state("waiting")) == (["one", "two"], "done")


async def test_an_interrupted_run_goes_on_with_no_step_twice(upgraded):
    # A backup lacks the folder in which the step reported its end, so there a person has to say that it is over.
    await upgraded.tap("interrupted", "Skip" if upgraded.restored else "Continue")
    assert (upgraded.trail("interrupted"), await upgraded.state("interrupted")) == (["one", "two", "three"], "done")


async def test_a_finished_run_is_undone_byte_for_byte(upgraded):
    file = upgraded.bot.workspace / "app.ini"
    assert file.read_bytes() == b"# caf\xe9\r\nport = 81\r\nlast = line"
    await upgraded.say("finished", "/undo")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"# caf\xe9\r\nport = 80\r\nlast = line", 0o640)
    assert not (upgraded.bot.workspace / "conf.d").exists()
    assert upgraded.trail("finished") == ["one", "two", "undo-two", "undo-one"]
    assert await upgraded.state("finished") == "undone"


async def test_a_failed_runs_old_button_retries_only_the_failed_step(upgraded):
    (upgraded.bot.workspace / "mended").touch()
    await upgraded.tap("failed", "Retry")
    assert (upgraded.trail("failed"), await upgraded.state("failed")) == (["one", "two", "three"], "done")


async def test_a_run_under_review_goes_on_at_its_old_button(upgraded):
    await upgraded.tap("reviewed", "Run this step")
    assert (upgraded.trail("reviewed"), await upgraded.state("reviewed")) == (["one", "two"], "done")


async def test_a_scheduled_run_keeps_its_time_or_after_a_restore_asks_again(upgraded):
    if upgraded.restored:
        await upgraded.tap("scheduled", "Run now")
    else:
        assert "scheduled" in (await upgraded.say("scheduled", "/scheduled")).text
        await upgraded.bot.do(lambda tx: tx.execute(jobs.update().values(due=time.time())))  # its time comes
        await upgraded.bot.settle()
    assert (upgraded.trail("scheduled"), await upgraded.state("scheduled")) == (["one", "two"], "done")


async def test_a_command_that_waited_for_permission_runs_at_its_old_button(upgraded):
    await upgraded.tap("asking", "Allow")
    assert upgraded.trail("asking") == ["one"]
