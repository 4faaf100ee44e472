import asyncio
import itertools
import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from bot.plans.format.plan import Check, Edit, Step
from bot.runs import detached
from bot.runs.report import ranges
from bot.store import snapshots as store
from bot.store.tables import jobs
from tests.fakes.waiting import until
from tests.runs import dying
from tests.runs.rig import TELEGRAM, Rig, lines, progress, sh


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(dying.PRELOADED)
    return context


async def started(folder, settings, *steps, **parts):
    """A run that is asked for, with no worker yet."""
    rig = Rig(folder, **settings)
    await rig.file(*steps, **parts)
    await rig.start()
    return rig


@pytest.mark.parametrize("after_commit", [False, pytest.param(True, marks=pytest.mark.slow)])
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
            waiting = [number for number, count in enumerate(before, 1) if not count]
            assert not waiting or f" {ranges(waiting)} did not start." in run.receipt
            reports.add(tuple(progress(run)))
            if run.state != "done":
                assert run.state == "interrupted" and run.receipt in rig.said
                run = await rig.tap("continue")
            assert (run.state, await rig.state()) == ("done", "done")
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
            assert await rig.stop()
            assert (progress(await rig.settled()), await rig.state()) == (["stopped", "waiting"], "stopped")
        else:
            await rig.tap("continue", wait=False)
            (remote / "go").touch()
            assert "upgraded" in (await rig.settled()).receipt
        assert len(lines(remote / "began")) == 1


async def test_a_go_ahead_that_has_waited_long_for_a_worker_is_asked_about_again(tmp_path, remote):
    rig = await started(tmp_path, {}, sh(f"echo x >> {remote}/ran"))
    await rig.do(lambda tx: tx.execute(jobs.update().values(created_at=time.time() - 3600)))
    async with rig:
        assert ((await rig.settled()).state, lines(remote / "ran")) == ("interrupted", [])
        assert ((await rig.tap("continue")).state, lines(remote / "ran")) == ("done", ["x"])


async def test_a_step_that_a_restart_cuts_into_is_looked_at_and_waited_for_and_nothing_goes_on_by_itself(rig, remote):
    long = sh(f"echo x >> {remote}/began; until [ -e {remote}/go ]; do sleep 0.05; done; exit 3")
    await rig.file(long, sh(f"touch {remote}/next"))
    await rig.start()
    await until((remote / "began").exists)
    await rig.shut_down()
    rig.boot()
    try:
        await until(lambda: "interrupted" in rig.said, 10)
        assert progress(await rig.settled()) == ["running", "waiting"]
        said = len(rig.messages)
        await rig.tap("continue", wait=False)
        await until(lambda: len(rig.messages) > said)
    finally:
        (remote / "go").touch()
    assert (progress(await rig.settled()), lines(remote / "began")) == (["failed", "waiting"], ["x"])


async def test_an_undo_of_edits_that_is_cut_short_is_not_undone_by_its_second_attempt(rig, remote, monkeypatch):
    async def never(*arguments):
        await asyncio.Event().wait()

    await rig.snapshots.change("chat", "", f"{remote}/new", b"x")
    with monkeypatch.context() as patch:
        patch.setattr("bot.runs.environment.Environment.reply", never)
        await rig.do(rig.runs.undo_edits, rig.actor(), "chat", "")
        while await rig.do(store.of, "chat"):
            await asyncio.sleep(0.01)
        await rig.shut_down()
    rig.boot()
    await rig.settled()
    assert not (remote / "new").exists()


async def test_a_worker_that_has_lost_its_run_to_another_starts_nothing_more(rig, remote):
    await rig.file(
        sh(f"touch {remote}/began; until [ -e {remote}/go ]; do sleep 0.05; done"), sh(f"touch {remote}/next")
    )
    await rig.start()
    await until((remote / "began").exists)
    await rig.do(lambda tx: tx.execute(jobs.update().filter_by(kind="run").values(claims=jobs.c.claims + 1)))
    (remote / "go").touch()
    await until(lambda: not any(lane.startswith("run:") for _, lane in rig.worker._running))
    assert not (remote / "next").exists()


async def test_no_step_starts_after_a_stop_even_if_the_worker_has_not_heard_of_it(rig, remote, monkeypatch):
    monkeypatch.setattr("bot.bus.jobs.stopped_ids", lambda tx, worker: set())
    await rig.file(
        sh(f"touch {remote}/began; until [ -e {remote}/go ]; do sleep 0.05; done"), sh(f"touch {remote}/next")
    )
    await rig.start()
    await until((remote / "began").exists)
    await rig.stop()
    (remote / "go").touch()
    assert (progress(await rig.settled()), await rig.state()) == (["done", "waiting"], "stopped")


async def test_checks_that_a_crash_cut_into_are_not_repeated_unasked(rig, remote):
    check = Check("Slow.", "", f"echo x >> {remote}/ran; until [ -e {remote}/go ]; do sleep 0.05; done")
    (remote / "go").touch()
    await rig.run(sh("true"), checks=[check])
    (remote / "go").unlink()
    await rig.do(rig.runs.verify, rig.actor(), "plan")
    await rig.tap("verify", wait=False)
    await until(lambda: len(lines(remote / "ran")) == 2)
    await rig.shut_down()
    (remote / "go").touch()
    rig.boot()
    await rig.settled()
    assert len(lines(remote / "ran")) == 2 and "were interrupted" in rig.messages[-1].text


@pytest.mark.parametrize(
    ("rights", "said"), [({"allow": [2]}, "no longer on my list"), ({"approvers": [2]}, "no unused approval")]
)
async def test_a_go_ahead_lapses_with_its_givers_rights(tmp_path, remote, rights, said):
    (await started(tmp_path, {}, sh(f"touch {remote}/ran"))).database.close()
    async with Rig(tmp_path, telegram=TELEGRAM | rights) as rig:
        assert (await rig.settled()).state == "cancelled"
        assert said in rig.said and not (remote / "ran").exists()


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
