"""Each request to the run service, against who asks, when, and for which text."""

import time
from dataclasses import replace

import pytest

from bot.approvals.rights import Refused
from bot.bus import jobs, questions
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.plans.format.plan import Check
from bot.runs.work import Verify
from bot.store import audit
from tests.runs.rig import AUTHOR, CHAT, Rig, lines, sh

OTHER, ELSEWHERE = "telegram:2", Address("telegram", "2")


@pytest.fixture
async def rig(tmp_path):
    """Only a plan's author may approve it, and the owner is someone else."""
    async with Rig(tmp_path, telegram={"token": "1:a", "allow": [1, 2, 3], "owners": [3]}) as rig:
        yield rig


async def request_to(name, rig):
    """A request about a plan whose run has failed, which its author could make."""
    await rig.run(sh("true", undo="true"), sh("false"), checks=[Check("Fine.", "", "true")])
    (question,) = await rig.do(questions.unanswered)
    if name in ("start", "schedule", "reject"):
        await rig.approve()
    runs, spec = rig.runs, await rig.spec()
    return {
        "approve": lambda tx, actor: runs.approve(tx, actor, spec),
        "start": lambda tx, actor: runs.start(tx, actor, spec),
        "schedule": lambda tx, actor: runs.schedule(tx, actor, spec, time.time() + 3600),
        "reject": lambda tx, actor: runs.reject(tx, actor, "plan"),
        "undo": lambda tx, actor: runs.undo(tx, actor, "plan"),
        "undo_edits": lambda tx, actor: runs.undo_edits(tx, actor, "chat", AUTHOR),
        "verify": lambda tx, actor: runs.verify(tx, actor, "plan"),
        "retry": lambda tx, actor: runs.answer(tx, actor, question, "retry"),
    }[name]


@pytest.mark.parametrize("name", ["approve", "reject", "undo", "undo_edits", "verify", "retry"])
async def test_each_request_takes_the_right_to_approve(rig, name):
    request = await request_to(name, rig)
    with pytest.raises(Refused):
        await rig.do(request, rig.actor(OTHER))
    await rig.do(request, rig.actor())


@pytest.mark.parametrize("name", ["start", "schedule", "undo", "undo_edits", "verify", "retry"])
async def test_a_stop_covers_each_request_that_came_before_it(rig, name):
    request, before = await request_to(name, rig), rig.actor()
    await rig.stop()
    with pytest.raises(Problem, match="stopped_since"):
        await rig.do(request, before)


async def test_a_named_stop_covers_a_request_from_another_chat(rig):
    start, before = await request_to("start", rig), rig.actor()
    await rig.stop("plan", ELSEWHERE)
    with pytest.raises(Problem, match="stopped_since"):
        await rig.do(start, before)


async def test_an_owner_cannot_approve_alone_what_another_wrote(rig):
    await rig.file(sh("true"))
    with pytest.raises(Refused):
        await rig.approve(person="telegram:3")


async def test_an_anonymous_sender_decides_nothing(rig):
    with pytest.raises(Refused):
        await rig.do(await request_to("undo", rig), replace(rig.actor(), anonymous=True))


async def test_two_people_who_choose_differently_have_not_agreed(tmp_path, web1, remote):
    async with Rig(tmp_path, hosts={"web1": {**web1.config, "two_person": True}}) as rig:
        await rig.file(sh(f"echo x >> {remote}/ran; false", "web1"))
        await rig.approve()
        await rig.start(person=OTHER)
        await rig.settled()
        for person, choice in ((AUTHOR, "skip"), (OTHER, "retry")):
            (question,) = await rig.do(questions.unanswered, CHAT)
            await rig.do(rig.runs.answer, rig.actor(person), question, choice)
        await rig.settled()
        assert lines(remote / "ran") == ["x"]


async def queued(rig, *steps, **parts):
    """A run that is asked for while no worker is there."""
    await rig.shut_down()
    await rig.file(*steps, **parts)
    await rig.start()


async def test_a_run_that_has_not_begun_can_be_held_back(rig, tmp_path):
    await queued(rig, sh(f"touch {tmp_path}/ran"))
    await rig.do(rig.runs.hold_back, rig.actor(), "plan")
    rig.boot()
    assert ((await rig.settled()).state, (tmp_path / "ran").exists()) == ("cancelled", False)


async def test_a_queued_run_is_called_off_by_a_revision(rig, tmp_path):
    await queued(rig, sh(f"touch {tmp_path}/ran"))
    await rig.file(sh("true"))
    rig.boot()
    assert ((await rig.settled()).state, (tmp_path / "ran").exists()) == ("cancelled", False)
    assert "has changed since that card" in rig.said


async def test_a_run_does_not_go_on_after_a_later_one(rig, tmp_path):
    first = await rig.run(sh(f"echo x >> {tmp_path}/ran; false"))
    await rig.start()
    await rig.settled()
    (question,) = await rig.do(questions.unanswered)
    with pytest.raises(Problem, match="superseded"):
        await rig.do(rig.runs.answer, rig.actor(), replace(question, subject={"run": first.id}), "retry")


async def test_verify_takes_no_checks_from_a_run_that_never_began(rig):
    await rig.run(sh("true"), checks=[Check("Ran.", "", "true")])
    await queued(rig, sh("true"), checks=[Check("Never ran.", "", "false")])
    await rig.stop()
    await rig.do(rig.runs.verify, rig.actor(), "plan")
    rig.boot()
    await rig.settled()
    assert "Checks passed: 1 of 1" in rig.said


async def test_a_queued_verify_runs_no_writing_check_that_nobody_allowed(rig, tmp_path):
    run = await rig.run(sh("true"), checks=[Check("Writes.", "", f"echo x >> {tmp_path}/checked")])
    await rig.do(jobs.post, CHAT, "verify", Verify(run.id, "en"))  # as the first release stored them
    await rig.settled()
    assert lines(tmp_path / "checked") == ["x"]


async def test_a_runs_whole_story_is_on_record(rig):
    await rig.run(sh("true", undo="true"), sh("false"))
    await rig.tap("skip")
    await rig.undo()
    events = [entry["event"] for entry in await rig.do(audit.entries) if entry["event"] != "change"]
    a_run = ["approved", "run_started", "run_ended"]
    assert events == ["created", *a_run, "run_answered", *a_run, "undo_started", "undo_ended", "undone"]
