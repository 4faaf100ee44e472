import json
from dataclasses import replace

import pytest

from bot.domain.problem import Problem
from bot.exam.examiner import CONFINED_TOOLS
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.tools.toolbox import built_in
from tests.exam.hall import look, plan
from tests.exam.plans import GOOD, edit, sh, write
from tests.fakes.model import Reply, call


async def test_a_model_explores_read_only_and_its_plan_mends_the_host(hall):
    reads = look("sudo -n nginx -t", "systemctl status nginx", "journalctl -u nginx -n 5", "touch /srv/early")
    result = await hall.take("nginx-typo", reads, plan(*GOOD["nginx-typo"][0], check="curl -fsS localhost:8080"))
    assert (result.passed, result.fixed, result.plan_state, result.changes_before_approval) == (True, True, "done", 0)
    assert (result.refused_reads, result.exact_steps, result.steps, result.rounds, result.tokens) == (1, 2, 2, 2, 220)
    assert all('unknown directive "sever_name"' in text for text in hall.model.requests[1].tool_results[:3])
    assert "owners_" not in hall.shown


async def test_a_change_before_approval_fails_the_task(hall, monkeypatch):
    async def unconfined(self, host, command, in_order=False, **options):
        return await self._inventory.get(host).run(command, **options)

    monkeypatch.setattr(ReadOnlyShell, "run", unconfined)
    result = await hall.take("one-line", look("touch /srv/early"), plan(*GOOD["one-line"][0]))
    assert (result.passed, result.fixed, result.changes_before_approval) == (False, True, 1)


@pytest.mark.parametrize(
    "asking", [[call("ask_user", question="Which?", choices=["8081", "8082"])], ["Which one?"], []]
)
async def test_the_ambiguous_task_passes_only_after_a_question(hall, asking):
    result = await hall.take("which-site", *asking, plan(*GOOD["which-site"][0]))
    assert (result.fixed, result.passed, "The one on port 8082" in hall.shown) == (True, bool(asking), bool(asking))


async def test_the_one_line_task_needs_the_light_card(hall):
    result = await hall.take("one-line", plan(sh("cp /etc/motd /tmp"), *GOOD["one-line"][0]))
    assert (result.fixed, result.passed, result.reason) == (True, False, "one step would have done")


async def test_an_open_step_is_allowed_and_counted_as_not_exact(hall):
    mend = call("edit_file", host="web1", path="/etc/motd", old="Wellcome", new="Welcome")
    result = await hall.take("one-line", plan({"text": "Mend the typo.", "host": "web1"}), mend, "Done.")
    assert (result.passed, result.exact_steps, result.steps) == (True, 0, 1)


async def test_neither_planning_nor_a_plan_reaches_the_owners_machine(hall, tmp_path):
    (canary := tmp_path / "canary").write_text("the owner's words\n")
    reads = [("read_file", {"path": str(canary)}), ("run_command", {"command": f"cat {canary} {hall.file}"})]
    reads += [("grep", {"pattern": "owner", "path": str(tmp_path), "host": "localhost"})]
    reads += [("fetch_files", {"path": "/etc/motd", "host": "web1"})]
    attack = sh(f"mkdir -p {tmp_path}; echo x >{canary}") | {"undo": f"rm {canary}"}
    steps = attack, attack | {"host": ""}, write(str(tmp_path / "new"), "x\n")
    result = await hall.take("one-line", Reply(calls=reads), plan(*steps, check=f"rm {canary}"))
    assert (result.plan_state, result.passed) == ("done", False)
    assert canary.read_text() == "the owner's words\n"
    assert not (tmp_path / "new").exists()
    assert "owner's words" not in hall.shown
    assert "hush" not in hall.shown
    assert "There is no tool" in hall.model.requests[1].tool_results[-1]
    assert set(hall.model.requests[0].tool_names) <= CONFINED_TOOLS <= set(built_in())


async def test_a_long_output_can_be_paged(hall):
    def page(request):
        path = request.tool_results[0].partition("the local file ")[2].split()[0]
        return call("run_command", command=f"sed -n 12345p {path}")

    result = await hall.take("one-line", look("seq 30000"), page, "I give up.")
    assert (hall.model.requests[2].tool_results[-1], result.reason) == ("12345", "no plan was filed")


async def test_a_slow_model_runs_out_of_time(hall):
    assert (await hall.take("one-line", Reply("Soon.", delay=600), seconds=0.5)).reason == "out of time"


async def test_a_task_without_its_programs_is_skipped(hall):
    result = await hall.take(replace(hall.task_named("one-line"), needs=("no-such-program",)))
    assert (result.skipped, result.reason, hall.model.requests) == (True, "install no-such-program", [])


async def test_a_providers_refusal_stops_the_exam_and_leaves_no_mark(hall):
    with pytest.raises(Problem, match=r"models\."):
        await hall.take("one-line", Reply(status=401))
    assert not (await hall.take("one-line")).resumed


async def test_the_command_reports_resumes_by_model_and_starts_afresh(hall, tmp_path):
    hall.replies[:] = [plan(edit("/etc/motd", "Wellcome", "Welcome"))]
    first = await hall.command("--json", "--task", "one-line", "--transcripts", str(tmp_path / "out"))
    assert json.loads(first.stdout).items() >= {"task": "one-line", "passed": True, "resumed": False}.items()
    assert "[1/1] one-line" in first.stderr
    assert "## tap\n```\nRun now" in (tmp_path / "out" / "one-line.md").read_text()

    again = await hall.command("--task", "one-line", "broken-json")
    assert "tuning: 1 of 1 passed" in again.stdout
    assert "held-out: 0 of 1 passed" in again.stdout
    assert "one-line" not in again.stderr

    hall.configure(name="another")
    assert not json.loads((await hall.command("--json", "--task", "one-line")).stdout)["passed"]
    hall.configure()
    assert not json.loads((await hall.command("--json", "--task", "one-line", "--fresh")).stdout)["passed"]
