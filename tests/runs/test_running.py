import os
import subprocess
from pathlib import Path

import pytest

from bot.bus import questions
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.turn import Change
from bot.plans.format.plan import Check, Dependency, Edit, Step, Write
from bot.runs.run import snapshot_scope
from bot.store import audit
from tests.fakes.databases import everything_stored
from tests.fakes.waiting import until
from tests.runs.rig import AUTHOR, CHAT, Rig, lines, progress, sh

BOTH = pytest.mark.parametrize("host", ["", "web1"])


def held(folder, host=""):
    """A step that runs until the file `go` is there."""
    return sh(
        f"echo $$ >> {folder}/began; until [ -e {folder}/go ]; do sleep 0.05; done; echo x >> {folder}/ended", host
    )


def alive(pid):
    return (
        subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()[:1] not in "Z"
    )


@BOTH
async def test_a_run_does_its_steps_and_checks_and_leaves_a_receipt(rig, remote, host):
    ini = remote / "shop.ini"
    ini.write_bytes(b"\xef\xbb\xbfport = 80\r\nadmin_port = 80\r\n")
    ini.chmod(0o640)
    (remote / "link").symlink_to(ini)
    run = await rig.run(
        Step("Move it.", host, Edit(f"{remote}/link", "port = 80", "port = 81")),
        sh("[[ a == a ]] && echo 'it''s' \"$((6 * 7))\"", host),
        checks=[Check("It moved.", host, f"grep -q 81 {ini}"), Check("It looks right.")],
    )
    assert ini.read_bytes() == b"\xef\xbb\xbfport = 81\r\nadmin_port = 80\r\n"
    assert (ini.stat().st_mode & 0o777, (remote / "link").is_symlink()) == (0o640, True)
    assert (progress(run), await rig.state()) == (["done", "done", "done", "manual"], "done")
    for part in ("+port = 81", "its 42", "passed", "check it yourself", f"Approved by {AUTHOR}"):
        assert part in rig.messages[-1].text
    assert len({message.slot for message in rig.messages[:-1]}) == 1
    assert [(each["state"], each["failure"]) for each in rig.told("run_ended")] == [("done", "")]
    assert run.folders and not any(map(os.path.exists, run.folders.values()))


async def test_a_run_works_on_postgres_too(either_database, tmp_path):
    rig = Rig(tmp_path, either_database)
    rig.boot()
    run = await rig.run(Step("Write.", "", Write("a", "1\n")), sh(r"printf 'a\0b\377'; exit 3"))
    undone = await rig.undo()
    await rig.shut_down()
    assert (progress(run), undone.state) == (["done", "failed"], "undone")
    assert not (rig.config.workspace / "a").exists()


async def test_a_failure_ends_the_run_until_a_person_retries_or_skips(rig, remote):
    ran = remote / "ran"
    run = await rig.run(
        sh(f"echo 1 >> {ran}"), sh(f"echo 2 >> {ran}; echo no room >&2; exit 47"), sh(f"echo 3 >> {ran}")
    )
    assert (progress(run), lines(ran), await rig.state()) == (["done", "failed", "waiting"], ["1", "2"], "failed")
    assert "exit code 47" in run.receipt and "no room" in rig.told("run_ended")[0]["failure"]
    assert await rig.choices() == ("retry", "skip")  # no step has an undo
    await rig.tap("retry")
    run = await rig.tap("skip")
    assert (progress(run), lines(ran)) == (["done", "skipped", "done"], ["1", "2", "2", "3"])


@BOTH
@pytest.mark.parametrize("command", ["(exit 3) | cat", "(exit 3)\ntrue"])
async def test_a_failing_line_or_part_of_a_pipe_fails_a_step_and_a_check_unless_they_opt_out(rig, host, command):
    checks = [Check("Lenient.", host, command, strict=False), Check("Strict.", host, command)]
    run = await rig.run(sh(command, host, strict=False), sh("yes | head -1", host), sh(command, host), checks=checks)
    assert progress(run) == ["done", "done", "failed", "waiting", "waiting"]
    assert "Step 3" in run.receipt.splitlines()[0] and "exit code 3" in run.receipt.splitlines()[0]
    assert progress(run := await rig.tap("skip"))[3:] == ["done", "failed"]
    assert "Steps skipped: 3." in run.receipt.splitlines()[0]


@BOTH
async def test_file_steps_set_modes_and_line_ends_and_keep_a_secret_private(rig, remote, host):
    (script := remote / "run.sh").write_bytes(b"#!/bin/sh\r\nexit 1\r\n")
    await rig.run(
        Step("Repair.", host, Edit(str(script), "exit 1", "exit 0", eol="lf", mode=0o750)),
        Step("Store.", host, Write(f"{remote}/env", "DB={{secret:db}}\n")),
        Step("Begin.", host, Write(f"{remote}/later", "A=1\n")),
        Step("Add.", host, Edit(f"{remote}/later", "A=1", "A=1\nDB={{secret:db}}")),
    )
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == (b"#!/bin/sh\nexit 0\n", 0o750)
    assert [(remote / name).stat().st_mode & 0o777 for name in ("env", "later")] == [0o600, 0o600]


async def test_each_change_is_on_record_under_its_host(rig, remote):
    await rig.run(sh(f"touch {remote}/a", "web1", undo=f"rm {remote}/a"), sh("true"), sh(f"rmdir {remote}", "web1"))
    entries = [each["details"] for each in await rig.do(audit.entries, host="web1")]
    assert [(each["action"], each["outcome"], each["approvers"]) for each in entries] == [
        (f"touch {remote}/a", "done", [AUTHOR]),
        (f"rmdir {remote}", "failed", [AUTHOR]),
    ]


async def test_a_failed_check_fails_the_run_and_can_be_repeated(rig, remote):
    checks = [Check("There.", "", f"test -e {remote}/ok"), Check("Other.", "", "true")]
    run = await rig.run(sh(f"echo x >> {remote}/ran"), checks=checks)
    assert (progress(run), await rig.state()) == (["done", "failed", "done"], "failed")
    (remote / "ok").touch()
    assert ((await rig.tap("retry")).state, lines(remote / "ran")) == ("done", ["x"])
    (remote / "ok").unlink()
    await rig.file(sh("true"), checks=[Check("Never approved.", "", f"touch {remote}/unapproved")])
    await rig.do(rig.runs.verify, rig.actor(), "plan")
    await rig.settled()
    assert "Checks passed: 1 of 2" in rig.messages[-1].text and not (remote / "unapproved").exists()


async def test_a_check_that_runs_out_of_time_has_not_passed(tmp_path):
    async with Rig(tmp_path, limits={"command_seconds": 1}) as rig:
        run = await rig.run(sh("true"), checks=[Check("Slow.", "", "sleep 30")])
        assert (progress(run), run.state) == (["done", "timed_out"], "failed")


async def test_a_write_that_fails_is_not_called_done(rig, remote):
    run = await rig.run(Step("Write.", "", Write(f"{remote}/a", "x\n", owner="no-such-account")))
    assert (progress(run), (remote / "a").exists()) == (["failed"], False)


async def test_nothing_runs_without_an_unspent_approval(rig, remote):
    await rig.file(sh(f"echo x >> {remote}/ran"), checks=[Check("Fine.", "", "true")])
    spec = await rig.spec()
    with pytest.raises(Problem, match="never_ran"):
        await rig.do(rig.runs.verify, rig.actor(), "plan")
    for _ in range(2):
        with pytest.raises(Problem, match="not_approved"):
            await rig.do(rig.runs.start, rig.actor(), spec)
        if not lines(remote / "ran"):
            await rig.start()
            await rig.settled()
    assert (lines(remote / "ran"), await rig.state()) == (["x"], "done")


async def test_two_taps_make_one_run(rig, remote):
    await rig.file(sh(f"echo x >> {remote}/ran"))
    await rig.shut_down()
    await rig.start()
    with pytest.raises(Problem, match="already_running"):
        await rig.start()
    rig.boot()
    await rig.settled()
    assert lines(remote / "ran") == ["x"]


async def test_an_old_button_does_not_run_a_revised_plan(rig, remote):
    await rig.run(sh(f"echo x >> {remote}/ran; false"))
    await rig.file(sh("true"))
    with pytest.raises(Problem, match="changed"):
        await rig.tap("retry")
    assert lines(remote / "ran") == ["x"]


@pytest.mark.parametrize(
    "last",
    ids=["host", "secret", "mask", "length"],
    argvalues=[sh("true", "web9"), sh("echo {{secret:nope}}"), sh("echo [masked:abcdef]"), sh("echo " + "x" * 200_000)],
)
async def test_a_wrong_name_in_the_last_step_stops_the_first(rig, remote, last):
    run = await rig.run(sh(f"touch {remote}/ran"), last)
    assert (run.state, await rig.state(), (remote / "ran").exists()) == ("cancelled", "approved", False)
    assert rig.told("run_ended")[0]["failure"]


async def test_a_two_person_host_needs_two_however_it_is_spelt(tmp_path, web1, remote):
    async with Rig(tmp_path, hosts={"web1": {**web1.config, "two_person": True}}) as rig:
        assert (await rig.run(sh(f"echo x >> {remote}/ran", "WEB1"))).state == "cancelled"
        await rig.start(person="telegram:2")
        assert f"{AUTHOR}, telegram:2" in (await rig.settled()).receipt
        assert lines(remote / "ran") == ["x"]


@pytest.mark.parametrize(("choice", "ran"), [("retry", ["x", "x"]), ("skip", ["x", "y"])])
async def test_going_on_on_a_two_person_host_takes_two_even_in_separate_chats(tmp_path, web1, remote, choice, ran):
    async with Rig(tmp_path, hosts={"web1": {**web1.config, "two_person": True}}) as rig:

        async def tap(person, address):
            (question,) = await rig.do(questions.unanswered, address)
            await rig.do(rig.runs.answer, rig.actor(person, address), question, choice)
            await rig.settled()

        other = Address("telegram", "2")
        await rig.run(sh(f"echo x >> {remote}/ran; false", "web1"), sh(f"echo y >> {remote}/ran", "web1"))
        await rig.start(person="telegram:2", address=other)
        await rig.settled()
        for _ in range(2):
            await tap("telegram:2", other)
        assert lines(remote / "ran") == ["x"]
        await tap(AUTHOR, CHAT)
        assert lines(remote / "ran") == ran
        assert not await rig.do(questions.unanswered, CHAT)


@BOTH
async def test_secrets_reach_the_step_and_nothing_else(rig, remote, host):
    env, secret = remote / ".env", rig.config.secrets["db"]
    env.write_text("API_TOKEN=Zx81Kq0pLm93Tt7vBn44\nPORT=1\n")
    seen = rig.masker.mask(env.read_text()).rstrip()
    assert "Zx81" not in seen
    await rig.file(
        Step("Edit.", host, Edit(str(env), seen, seen.replace("PORT=1", "DB={{secret:db}}"))),
        sh(f"{held(remote).action.command}; echo {{{{secret:db}}}} | tee {remote}/got; false", host),
    )
    await rig.start()
    await until((remote / "began").exists)
    assert "s3cr3t" not in subprocess.run(["ps", "-Awwo", "args"], capture_output=True, text=True).stdout
    (remote / "go").touch()
    await rig.settled()
    assert (remote / "got").read_text() == f"{secret}\n"
    assert env.read_text() == f"API_TOKEN=Zx81Kq0pLm93Tt7vBn44\nDB={secret}\n"
    stored = everything_stored(rig.config.state_dir.parent)
    assert not any(part in rig.said or part in stored for part in ("s3cr3t", "Zx81"))


@pytest.mark.parametrize("wrapper", ["", "timeout 60", "setsid -w"])
async def test_the_host_ends_a_step_and_its_children_at_the_limit(rig, remote, wrapper):
    child = f"{wrapper} sh -c 'trap \"\" TERM; echo $$ > {remote}/pid; exec sleep 60'"
    run = await rig.run(sh(f"{child} & echo so far; wait", "web1", timeout=1))
    assert (progress(run), run.entries[0].output[:6]) == (["timed_out"], "so far")
    await until(lambda: not alive(*lines(remote / "pid")))


async def test_stop_ends_the_step_on_the_host(rig, remote):
    await rig.file(held(remote, "web1"), sh(f"touch {remote}/next"))
    await rig.start()
    (pid,) = await until(lambda: lines(remote / "began"))
    assert not await rig.stop(address=Address("telegram", "2"))
    assert await rig.stop()
    assert (progress(await rig.settled()), await rig.state()) == (["stopped", "waiting"], "stopped")
    assert not alive(pid)


async def test_a_step_outlives_its_connection(rig, remote, web1):
    await rig.file(held(remote, "web1"))
    await rig.start()
    await until((remote / "began").exists)
    web1.drop_connections()
    (remote / "go").touch()
    assert (progress(await rig.settled()), len(lines(remote / "began"))) == (["done"], 1)


async def test_a_service_that_a_step_starts_stays_up(rig, remote):
    run = await rig.run(sh(f"sleep 30 & echo $! > {remote}/pid", "web1"))
    (pid,) = lines(remote / "pid")
    assert run.state == "done" and alive(pid)
    os.kill(int(pid), 9)


async def test_drift_is_shown_and_run_anyway_covers_only_what_was_shown(rig, remote):
    ini, needed, log = remote / "shop.ini", remote / "needed", remote / "app.log"
    for file in (ini, needed, log):
        file.write_text("port = 80\nworkers = 2\n")
    await rig.file(
        sh(f"echo x >> {remote}/ran"),
        Step("Move.", "web1", Edit(str(ini), "port = 80", "port = 81")),
        dependencies=[Dependency(str(needed), "web1"), Dependency(str(log), "web1")],
    )
    ini.write_text("port = 80\nworkers = 16\n")
    log.write_text("more\n")
    await rig.runs.remember_files(await rig.spec())
    await rig.start()
    await rig.settled()
    assert "+workers = 16" in rig.said and "app.log" not in rig.said
    assert (await rig.choices(), await rig.state()) == (("replan", "anyway", "cancel"), "approved")
    needed.unlink()
    await rig.tap("anyway")
    assert "needed" in rig.messages[-1].text and not lines(remote / "ran")
    assert ((await rig.tap("anyway")).state, ini.read_text()) == ("done", "port = 81\nworkers = 16\n")


async def test_a_file_edited_while_a_run_waits_for_a_person_is_asked_about(rig, remote):
    await rig.run(sh("false"), Step("Write.", "", Write(f"{remote}/a", "planned\n")))
    (remote / "a").write_text("by hand\n")
    await rig.tap("skip")
    assert (lines(remote / "a"), await rig.choices()) == (["by", "hand"], ("replan", "anyway", "cancel"))


async def test_a_second_run_waits_for_the_host_and_then_sees_what_the_first_did(rig, remote):
    write = Step("Write.", "web1", Write(f"{remote}/a", "first\n"))
    await rig.file(held(remote, "web1"), write, slug="first")
    await rig.file(Step("Write.", "web1", Write(f"{remote}/a", "second\n")), slug="second")
    await rig.start("first")
    await until((remote / "began").exists)
    await rig.start("second")
    await until(lambda: "`second` waits until `first`" in rig.said)
    (remote / "go").touch()
    await rig.settled()
    await rig.tap("replan", "second")
    assert lines(remote / "a") == ["first"] and "+first" in rig.told("replan")[0]["difference"]


async def test_a_step_left_running_keeps_its_host_and_a_waiting_question_does_not(rig, remote):
    await rig.file(held(remote, "web1"), sh(f"touch {remote}/next", "web1"), slug="first")
    await rig.start("first")
    await until((remote / "began").exists)
    await rig.shut_down()
    rig.boot()
    assert progress(await rig.settled("first")) == ["running", "waiting"]
    await rig.file(sh(f"test -e {remote}/ended", "web1"), slug="second")
    await rig.start("second")
    await until(lambda: "waits until" in rig.said)
    (remote / "go").touch()
    assert (await rig.settled("second")).state == "done" and not (remote / "next").exists()
    assert ((await rig.tap("continue", "first")).state, len(lines(remote / "began"))) == ("done", 1)


async def test_a_closed_terminals_run_frees_its_host_and_can_be_taken_over(tmp_path, remote):
    terminal = Address("terminal", "7")
    async with Rig(tmp_path, routes=(terminal.route,)) as rig:
        await rig.file(held(remote), sh("true"))
        await rig.start(address=terminal)
        await until((remote / "began").exists)
    (remote / "go").touch()
    async with Rig(tmp_path) as rig:
        assert (await rig.run(sh("true"), slug="other")).state == "done"
        assert await rig.do(rig.runs.adopt, "plan", CHAT)
        assert (progress(await rig.settled()), await rig.state()) == (["done", "waiting"], "interrupted")


async def test_review_asks_before_each_step(rig, remote):
    await rig.file(*(sh(f"echo {number} >> {remote}/ran") for number in range(1, 5)))
    await rig.start(review=True)
    await rig.settled()
    assert "echo 1" in rig.messages[-1].text and not lines(remote / "ran")
    (first,) = await rig.do(questions.unanswered)
    await rig.tap("step")
    with pytest.raises(Problem, match="answered"):
        await rig.do(rig.runs.answer, rig.actor(), first, "step")
    await rig.tap("skip")
    assert lines(remote / "ran") == ["1"]
    assert ((await rig.tap("rest")).state, lines(remote / "ran")) == ("done", ["1", "3", "4"])


async def test_an_open_step_in_which_nothing_ran_is_not_run_whatever_the_model_says(rig, remote):
    run = await rig.run(Step("Tidy up."), sh(f"touch {remote}/next"))
    await rig.do(rig.runs.finish_open_step, run.id, [], "All done!", 10, 0.0)
    run = await rig.settled()
    assert (progress(run), await rig.state()) == (["not_run", "waiting"], "failed")
    assert "**not run**" in run.receipt


async def test_an_open_steps_changes_stand_beside_the_plan_and_can_be_undone(rig, remote):
    await rig.run(Step("Tidy up."))
    (task,) = rig.told("open_step")
    await rig.snapshots.change(snapshot_scope(task["run"], 0), "", f"{remote}/deploy.sh", b"new\n")
    await rig.do(rig.runs.finish_open_step, task["run"], [Change("write deploy.sh", True)], "", 1200, 0.5)
    run = await rig.settled()
    assert all(part in run.receipt for part in ("Tidy up", "write deploy.sh", "+new", "1200", "$0.5", "is done"))
    await rig.undo()
    assert not (remote / "deploy.sh").exists()


async def test_an_open_step_whose_last_change_failed_has_failed(rig):
    run = await rig.run(Step("Tidy up."))
    await rig.do(rig.runs.finish_open_step, run.id, [Change("a", True), Change("b", False)], "All done!", 0, 0.0)
    assert (progress(await rig.settled()), await rig.state()) == (["failed"], "failed")


async def test_a_run_stopped_in_an_open_step_does_not_go_on(rig, remote):
    run = await rig.run(Step("Tidy up."), sh(f"touch {remote}/next"))
    assert await rig.stop()
    await rig.settled()
    await rig.do(rig.runs.finish_open_step, run.id, [Change("x", True)], "", 0, 0.0)
    assert (progress(await rig.settled()), await rig.state()) == (["stopped", "waiting"], "stopped")


async def test_a_long_plan_keeps_to_short_messages_in_its_language(rig):
    await rig.file(*(Step("Zapiš " + "dlouhý " * 40, "", Write(f"f{n}", "x\n" * 20)) for n in range(25)), sh("exit 9"))
    await rig.start(language="cs")
    await rig.settled()
    assert max(len(message.text) for message in rig.messages) < 3500
    (receipt,) = (message for message in rig.messages if message.file)
    assert "návratový kód 9" in receipt.text and receipt.file.text.count("hotovo") == 25
    assert Path(receipt.file.name).suffix == ".md"
