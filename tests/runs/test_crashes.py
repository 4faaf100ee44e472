import asyncio
import itertools
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest

from bot.plans.format.plan import Check, Edit, Step
from bot.runs import detached
from tests.fakes.waiting import until
from tests.runs import dying
from tests.runs.rig import CHAT, Rig, lines, progress, sh


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.runs.dying", "paramiko", "sqlalchemy.dialects.sqlite"])
    return context


async def started(folder, settings, *steps, **parts):
    """A run that is asked for, with no worker yet."""
    rig = Rig(folder, **settings)
    await rig.file(*steps, **parts)
    await rig.start()
    return rig


@pytest.mark.parametrize("after_commit", [False, True])
async def test_killed_at_every_journal_point_no_step_runs_twice_and_the_report_is_true(
    tmp_path, web1, remote, processes, after_commit
):
    settings, reports = {"hosts": {"web1": web1.config}}, set()
    for point in itertools.count(1):
        (folder := remote / str(point)).mkdir()
        marks = [folder / str(number) for number in range(5)]
        steps = []
        for mark, host in zip(marks, ("", "", "web1", "web1", ""), strict=True):
            mark.write_text("start\n")
            edit = Step("Edit.", host, Edit(str(mark), "start", "start\nx"))  # would match a second time too
            steps.append(edit if mark.name in "13" else sh(f"echo x >> {mark}", host))
        rig = await started(tmp_path / str(point), settings, *steps, checks=[Check("Fine.", "", "true")])
        bot = processes.Process(target=dying.work, args=(tmp_path / str(point), settings, point, after_commit))
        bot.start()
        await asyncio.to_thread(bot.join)
        before = [lines(mark).count("x") for mark in marks]
        async with rig:
            run = await rig.settled()
            assert [lines(mark).count("x") for mark in marks] == before, "it went on by itself"
            assert progress(run)[:5] == ["done" if count else "waiting" for count in before]
            assert run.receipt.count("**not started**") == progress(run).count("waiting")
            reports.add(tuple(progress(run)))
            if run.stage != "done":
                assert run.stage == "interrupted" and run.receipt in rig.said
                run = await rig.tap("continue")
            assert (run.stage, await rig.state()) == ("done", "done")
            assert [lines(mark).count("x") for mark in marks] == [1] * 5
        if bot.exitcode != -signal.SIGKILL:
            break
    assert bot.exitcode == 0 and point > 10
    assert {report[:5].count("done") for report in reports} == set(range(6))


@pytest.mark.parametrize("fate", ["continued", "stopped", "lost"])
async def test_a_step_goes_on_when_the_bot_is_killed(tmp_path, web1, remote, processes, fate):
    settings = {"hosts": {"web1": web1.config}}
    long = sh(f"echo $$ >> {remote}/began; until [ -e {remote}/go ]; do sleep 0.05; done; echo upgraded", "web1")
    rig = await started(tmp_path, settings, long, sh(f"touch {remote}/next"))
    bot = processes.Process(target=dying.work, args=(tmp_path, settings))
    bot.start()
    (pid,) = await until(lambda: lines(remote / "began"))
    bot.kill()
    bot.join()
    if fate == "lost":  # as in a reboot
        os.killpg(os.getpgid(int(pid)), signal.SIGKILL)
    async with rig:
        run = await rig.settled()
        assert progress(run) == ["unknown" if fate == "lost" else "running", "waiting"]
        if fate == "lost":
            assert progress(await rig.tap("look")) == ["unknown", "waiting"]
            assert progress(await rig.tap("skip")) == ["skipped", "done"]
        elif fate == "stopped":
            assert await rig.do(rig.runner.stop, CHAT)
            assert (progress(await rig.settled()), await rig.state()) == (["stopped", "waiting"], "stopped")
        else:
            await rig.tap("continue", wait=False)
            (remote / "go").touch()
            assert "upgraded" in (await rig.settled()).receipt
        assert len(lines(remote / "began")) == 1


async def test_a_command_starts_once_and_never_after_it_was_reported_as_not_started(rig, remote):
    host, command = rig.inventory.get("web1"), f"echo x >> {remote}/ran"
    folder = await detached.make_folder(host, str(remote), "")
    assert Path(folder).stat().st_mode & 0o777 == 0o700
    await asyncio.gather(*(detached.start(host, f"{folder}/1", command, {}, 9) for _ in range(3)))
    assert (await detached.look(host, f"{folder}/2")).progress == "waiting"
    await detached.start(host, f"{folder}/2", command, {}, 9)
    assert lines(remote / "ran") == ["x"]
    shutil.rmtree(folder)
    assert (await detached.look(host, f"{folder}/1")).progress == "unknown"
