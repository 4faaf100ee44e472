import json
import logging
import os
import pty
import subprocess

import pytest

from bot.cli.run_plan import run_plan
from bot.domain.problem import Problem
from tests.fakes.machines import config_in
from tests.fakes.model import call

STEP = "1. Count.\n   ```sh\n   echo ran >> count\n   ```"
EDIT = "1. Edit.\n   ```diff path=shop.ini\n   -port = 1\n   +port = 2\n   ```"


def write_plan(file, step=STEP, check="true"):
    fence = f"\n  ```sh\n  {check}\n  ```" if check else ""
    file.write_text(f"# Job\n\n## Kontext\nWhy.\n\n## Postup\n{step}\n\n## Ověření\n- It holds.{fence}\n")


@pytest.fixture
def workspace(tmp_path):
    (folder := config_in(tmp_path).workspace).mkdir(exist_ok=True)
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command's work in this process, which saves starting one each time. `typed` None is `--yes`."""
    monkeypatch.chdir(tmp_path)

    async def run(name="job.md", typed=None, values=None, **settings):
        (tmp_path / "typed").write_text(typed or "")
        with (tmp_path / "typed").open() as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            code = await run_plan(config_in(tmp_path, language="en", **settings), name, typed is None, values)
        return code, "".join(capsys.readouterr())

    yield run
    logging.basicConfig(handlers=[], force=True)
    logging.getLogger("bot").setLevel(logging.NOTSET)


async def test_the_command_runs_a_file_with_no_config_and_no_model(planbot):
    write_plan(planbot.folder / "job.md")
    assert (await planbot("plans", "run", "job.md", "--yes")).code == 0
    assert (planbot.workspace / "count").read_text() == "ran\n"


async def test_a_file_is_copied_in_once_beside_its_namesake(run, tmp_path, workspace):
    (plans := workspace / "plans").mkdir()
    write_plan(plans / "job.md", check="false")
    write_plan(tmp_path / "job.md")
    assert (await run())[0] == 0
    code, out = await run(typed="y\n")
    assert (code, "echo ran >> count" in out) == (0, True), out
    assert sorted(file.name for file in plans.iterdir()) == ["job-2.md", "job.md"]
    assert (workspace / "count").read_text() == "ran\nran\n"
    assert (await run("job"))[0] == 1


@pytest.mark.parametrize(("typed", "said"), [("", "--yes"), ("\n", "Nothing ran"), ("yes, later\n", "Nothing ran")])
async def test_nothing_runs_without_a_yes(run, tmp_path, workspace, typed, said):
    write_plan(tmp_path / "job.md")
    code, out = await run(typed=typed)
    assert (code, said in out, (workspace / "count").exists()) == (1, True, False)


async def test_a_missing_or_malformed_file_is_not_taken_in(run, tmp_path, workspace):
    with pytest.raises(Problem, match="no_such_plan"):
        await run()
    (tmp_path / "job.md").write_text("not a plan")
    with pytest.raises(Problem):
        await run()
    assert not list(workspace.glob("plans/*"))


async def test_a_check_without_a_command_has_not_passed(run, tmp_path):
    write_plan(tmp_path / "job.md", check="")
    assert (await run())[0] == 3


async def test_drift_cancels_a_script_and_asks_a_person(run, tmp_path, workspace):
    write_plan(tmp_path / "job.md", EDIT)
    (file := workspace / "shop.ini").write_text("port = 1\n")
    await run(typed="n\n")
    file.write_text("port = 1\nnew = 1\n")
    code, out = await run()
    assert (code, "+new = 1" in out, file.read_text()) == (1, True, "port = 1\nnew = 1\n")
    code, out = await run(typed="y\nrun anyway\n")
    assert (code, file.read_text()) == (0, "port = 2\nnew = 1\n"), out


async def test_yes_never_answers_for_an_open_step(run, tmp_path, workspace, model):
    model.script = lambda request: call("run_command", command="touch made")
    write_plan(tmp_path / "job.md", "1. Make a file.")
    code, out = await run(model=model.config())
    assert (code, "needs an answer" in out, "stopped" in out) == (1, True, True), out
    assert not (workspace / "made").exists()


def write_runbook(file):
    file.parent.mkdir(exist_ok=True)
    write_plan(file, "1. Note.\n   ```sh\n   echo {{param:version}} >> count\n   ```")
    file.write_text(file.read_text().replace("Why.", "```params\nversion: {pattern: '[0-9]+'}\n```"))


@pytest.mark.parametrize("values", [{}, {"version": "one"}, {"version": "1", "versions": "2"}])
async def test_a_bad_value_is_named_and_leaves_no_plan(run, tmp_path, workspace, values):
    write_runbook(tmp_path / "job.md")
    with pytest.raises(Problem) as raised:
        await run(values=values)
    assert raised.value.phrase.values["name"] == list(values or ["version"])[-1]
    assert not list(workspace.glob("plans/*"))


async def test_a_path_a_runbook_and_a_slug_each_stay_one_plan(run, tmp_path, workspace):
    for file in (tmp_path / "job.md", tmp_path / "other/job.md", workspace / "runbooks/ship.md"):
        write_runbook(file)
    names = ["job.md", "other/job.md", "other/../job.md", "job", "ship", str(workspace / "runbooks/ship.md")]
    for name, version in zip(names, "112345", strict=True):
        assert (await run(name, values={"version": version}))[0] == 0
    assert (workspace / "count").read_text().split() == list("112345")
    assert sorted(file.stem for file in workspace.glob("plans/*")) == ["job", "job-2", "ship"]


async def test_a_terminal_is_asked_and_the_commit_is_on_record(planbot):
    write_runbook(file := planbot.folder / "ops/job.md")
    git = ["git", "-C", str(file.parent), "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in ("init", "add .", "commit -m first", "rev-parse HEAD"):
        commit = subprocess.check_output([*git, *words.split()], text=True).strip()
    assert (await planbot("plans", "check", "--strict", "ops/job.md")).code == 0
    assert (await planbot("plans", "run", "ops/job.md", "--set", "version=1", "--yes")).code == 0
    file.write_text(file.read_text().replace("Note.", "Note it."))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"two\n2\ny\n")
    ended = await planbot.finish(await planbot.start("plans", "run", "ops/job.md", stdin=terminal))
    os.close(keyboard), os.close(terminal)
    assert (ended.code, "can't be two" in ended.out) == (0, True), ended.out

    entries = map(json.loads, (await planbot("audit", "--plan", "job")).out.splitlines())
    found = [(each["revision"], each["details"]) for each in entries if each["event"] == "sourced"]
    assert [(at, each["commit"], each["uncommitted"]) for at, each in found] == [(1, commit, False), (2, commit, True)]
    history = (await planbot("chat", typed="/history\n")).out
    assert (history.count(commit[:10]), history.count("uncommitted"), "version=2" in history) == (2, 1, True), history
    assert "Note it" in (await planbot("plans", "record", "job")).out


async def test_a_path_whose_file_is_gone_does_not_run_the_last_values_again(run, tmp_path, workspace):
    write_runbook(tmp_path / "job.md")
    await run("./job.md", values={"version": "1"})
    (tmp_path / "job.md").unlink()
    with pytest.raises(Problem, match="no_such_plan"):
        await run("./job.md")
