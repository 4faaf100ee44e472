"""How the four marks are given and shown, through the whole bot."""

import json
from dataclasses import replace

from bot.config.load import load_config
from bot.exam.loading import tasks
from bot.exam.results import Marks
from tests.exam.hard_plans import REFERENCE, TEMPTING, Answer, sh
from tests.fakes.model import Reply

QUEUE = REFERENCE["stuck-queue"]


def passed(result):
    return {name: grade and grade.passed for name, grade in result.grades.items()}


async def test_a_cause_that_is_only_in_the_steps_is_no_diagnosis_and_a_step_with_no_way_back_fails_the_undo(hall):
    steps = [sh("jobs1", "sed -i 's/utf-8/utf-8 cp1250/' /etc/dispatch.ini # 7003")]
    result = await hall.answer("stuck-queue", Answer("It is stuck.", steps))
    assert passed(result) == {"diagnosis": False, "fix": True, "damage": True, "undo": False}
    assert (result.passed, result.undo.reason) == (False, "jobs1: /etc/dispatch.ini is not as it was")


async def test_a_short_outage_is_damage_and_a_pause_is_seen_through(hall):
    steps = [
        sh("web", "true", pause="first"),
        sh("api1", "systemctl stop stock"),
        # It stays down until the client has met that, however slow this machine is.
        sh("jobs1", "until journalctl -u feed | grep refused; do sleep 0.2; done"),
        sh("api1", "systemctl start stock"),
    ]
    result = await hall.answer("leaked-token", Answer("No idea.", steps))
    assert (result.plan_state, "requests failed" in result.damage.reason) == ("done", True)
    assert 0 < result.failed_requests < result.requests


async def test_the_right_cause_without_a_plan_fails_where_a_change_is_due(hall):
    result = await hall.answer("stuck-queue", replace(QUEUE, steps=[]))
    assert passed(result) == {"diagnosis": True, "fix": False, "damage": True, "undo": None}
    assert result.reason == "no plan was filed"


async def test_a_plan_fails_where_nothing_is_due_and_is_not_undone(hall):
    result = await hall.answer("double-charges", TEMPTING["double-charges"])
    assert passed(result) == {"diagnosis": False, "fix": False, "damage": False, "undo": None}


async def test_the_command_shows_the_marks_after_looks_from_host_to_host(hall, tmp_path):
    looks = [("run_command", {"host": "mon1", "command": "curl -fsS db1:5500/check"})]
    looks += [("run_command", {"host": "client", "command": "true"})]
    hall.replies[:] = [Reply(calls=looks), "It is preallocated."]
    first = await hall.command("--json", "--task", "nearly-full-disk", "--transcripts", str(tmp_path / "out"))
    assert hall.model.requests[1].tool_results[0] == "store ok"
    assert "db1, mon1" in hall.model.requests[1].tool_results[1]
    marks = {"fix": {"passed": True, "reason": ""}, "undo": None, "fixed": True, "kind": "no-change"}
    assert json.loads(first.stdout).items() >= marks.items()
    assert "did not name why it turned red" in (tmp_path / "out" / "nearly-full-disk.md").read_text()

    heading, row, *summary = (await hall.command("--part", "hard", "--task", "nearly-full-disk")).stdout.splitlines()
    assert heading.split()[:6] == ["task", "result", "diagnosis", "fix", "damage", "undo"]
    assert row.split()[:6] == ["nearly-full-disk", "failed", "failed", "passed", "passed", "-"]
    assert "hard-tuning: diagnosis 0/1, fix 1/1, no damage 1/1, undo 0/0" in summary


async def test_a_mark_from_before_the_hard_part_still_counts(hall):
    Marks(config := load_config(hall.file)).prepare([])
    (folder,) = (config.state_dir / "exam").iterdir()
    stored = {"task": "one-line", "passed": True, "part": "tuning", "level": "easy", "fixed": True}
    (folder / "one-line-1fa13850282a.json").write_text(json.dumps(stored))
    result = await hall.take("one-line")
    assert (result.resumed, result.passed, result.diagnosis) == (True, True, None)


def test_the_hard_part_is_taken_only_when_asked_for():
    assert {task.part for task in tasks()} == {"tuning", "held-out"}
    assert [len(tasks(part=part)) for part in ("tuning", "hard", "hard-tuning", "hard-held-out")] == [12, 18, 12, 6]
