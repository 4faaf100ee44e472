"""Rollouts over real SSH: order, gates, values, going on and going back."""

import asyncio
import time
from dataclasses import replace

import pytest

from bot.domain.problem import Problem
from bot.plans.format.plan import Check, Copy, Edit, Parameter, Step, Write
from bot.runs import journal, receipt
from tests.fakes.waiting import free_port, until
from tests.runs.rig import Rig, lines, sh
from tests.runs.web import MARK, counts, logged, waves


@pytest.fixture
async def rig(tmp_path, settings):
    async with Rig(tmp_path, **settings) as rig:
        yield rig


async def test_hosts_of_a_wave_go_side_by_side_and_waves_in_order(rig, remote):
    # Each waits until its partner has begun, which no order one after the other could give.
    meet = f"while [ $(($(grep -c + {remote}/log) % 2)) = 0 ]; do sleep 0.02; done"
    run = await rig.run(logged(remote, "+", waves="1,2"), sh(meet, "web", timeout=30), logged(remote, "-"))
    assert run.state == "done"
    assert waves(remote, 1, 1, 2, 2, 2, 2) == [
        {sign + f"web{number}" for number in wave} for wave in ([1], [2, 3], [4, 5]) for sign in "+-"
    ]
    assert "web1–web5: **done**" in run.receipt


async def test_via_runs_on_the_other_host_for_one_host_at_a_time(rig, remote):
    alone = f"mkdir {remote}/busy; sleep 0.1; rmdir {remote}/busy; echo {{{{host:name}}}} >> {remote}/log"
    run = await rig.run(sh(alone, "web", via="lb1", waves="all"))
    assert (run.state, sorted(lines(remote / "log"))) == ("done", [f"web{number}" for number in range(1, 6)])
    assert {task.host for task in run.spec.tasks} == {"lb1"}


async def test_no_more_hosts_are_at_work_than_the_limit(tmp_path, settings, remote):
    async with Rig(tmp_path, **settings, limits={"parallel_hosts": 1}) as rig:
        run = await rig.run(sh(f"mkdir {remote}/busy; sleep 0.1; rmdir {remote}/busy", "web", waves="all"))
    assert run.state == "done"


async def test_after_a_failure_its_wave_finishes_no_later_one_starts_and_retry_goes_on(rig, remote):
    (remote / "web2/bad").touch()
    run = await rig.run(sh("! test -e {{host:dir}}/bad", "web", waves="1,2"), MARK)
    assert (run.state, counts(remote)) == ("failed", [1, 0, 1, 0, 0])
    assert run.receipt.splitlines()[0].endswith("failed. Step 1, Run it (web2): **failed, exit code 1**")
    assert "web1, web3: **done**" in run.receipt and "web4, web5: **not started**" in run.receipt
    (remote / "web2/bad").unlink()
    assert ((await rig.tap("retry")).state, counts(remote)) == ("done", [1] * 5)


async def test_a_failed_gate_holds_the_next_wave_until_it_passes(rig, remote):
    gate = Check("Healthy.", "web", "test -e {{host:dir}}/healthy")
    await rig.run(replace(MARK, waves="1,all"), checks=[gate, Check("Last.", "", f"touch {remote}/last")])
    assert (counts(remote), await rig.choices()) == ([1, 0, 0, 0, 0], ("retry", "undo"))
    for number in (1, 2, 4, 5):
        (remote / f"web{number}/healthy").touch()
    assert not (remote / "last").exists()
    run = await rig.tap("retry")
    assert (run.state, counts(remote), await rig.choices()) == ("failed", [1] * 5, ("retry", "without", "undo"))
    run = await rig.tap("without")
    assert run.state == "done" and "Left out: web3." in run.receipt.splitlines()[0]
    assert "web3: Check 1, Healthy: **failed, exit code 1**, then left out" in run.receipt


async def test_an_unreachable_host_fails_its_wave_and_can_be_left_out(tmp_path, settings, remote):
    settings["hosts"]["web2"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        run = await rig.run(replace(MARK, waves="1,2"), Step("Write.", "web", Write("{{host:dir}}/f", "x\n")))
        assert (run.state, counts(remote)) == ("failed", [1, 0, 1, 0, 0])
        assert "I can't reach web2" in rig.said and await rig.choices() == ("retry", "without", "undo")
        assert "web2: Step 1, Run it: **not started, no connection**" in run.receipt
        assert ((await rig.tap("retry")).state, counts(remote)) == ("failed", [1, 0, 1, 0, 0])
        run = await rig.tap("without")
        assert (run.state, counts(remote, "f")) == ("done", [1, 0, 1, 1, 1])
        assert "Steps skipped: 1, 2 (web2)" in run.receipt.splitlines()[0]
        assert ((await rig.undo()).state, counts(remote)) == ("undone", [0] * 5)


async def test_a_host_that_was_away_is_compared_before_it_is_changed(tmp_path, settings, web1, remote):
    known = remote / "known_hosts"
    known.write_text(web1.known_hosts.read_text())
    settings["hosts"]["web2"] |= {"known_hosts": str(known)}
    async with Rig(tmp_path, **settings) as rig:
        await rig.file(Step("Write.", "web", Write("{{host:dir}}/f", "x\n")))
        await rig.inventory.close()
        known.write_text("")
        (remote / "web2/f").write_text("theirs\n")
        await rig.start()
        assert (await rig.settled()).state == "failed"
        known.write_text(web1.known_hosts.read_text())
        await rig.tap("retry")
        assert "anyway" in await rig.choices() and lines(remote / "web2/f") == ["theirs"]
        assert ((await rig.tap("anyway")).state, counts(remote, "f")) == ("done", [1] * 5)


@pytest.mark.parametrize(
    ("choice", "state", "left"),
    [("continue", "done", [1] * 5), ("stop", "stopped", [1, 0, 0, 0, 0]), ("undo", "undone", [0] * 5)],
)
async def test_pause_first_asks_once_after_the_canary(rig, remote, choice, state, left):
    run = await rig.run(replace(MARK, pause="first"))
    assert (run.state, counts(remote), run.holding) == ("asking", [1, 0, 0, 0, 0], False)
    assert "Go on with web2–web5?" in rig.said
    await rig.tap(choice)
    assert (await rig.state(), counts(remote)) == (state, left)
    if choice == "stop":
        assert ((await rig.tap("continue")).state, counts(remote)) == ("done", [1] * 5)


async def test_a_timed_pause_holds_the_next_wave_and_a_stop_ends_it(rig, remote):
    await rig.file(replace(MARK, pause="10m"))
    await rig.start()
    await until(lambda: "The next wave starts within 10 min" in rig.said)
    await rig.stop()
    run = await rig.settled()
    assert (run.state, counts(remote)) == ("stopped", [1, 0, 0, 0, 0])
    await rig.do(journal.update, run, pause_ends=time.time())
    await rig.tap("continue", wait=False)
    await until(lambda: counts(remote) == [1, 1, 0, 0, 0])
    await rig.stop()
    assert counts(remote) == [1, 1, 0, 0, 0]


async def test_a_stop_ends_the_step_on_every_host_of_the_wave(rig, remote):
    await rig.file(sh("echo x >> {{host:dir}}/began; sleep 300", "web", waves="3"), MARK)
    await rig.start()
    await until(lambda: sum(counts(remote, "began")) == 3)
    await rig.stop()
    run = await rig.settled()
    assert (run.state, counts(remote, "began"), counts(remote)) == ("stopped", [1, 1, 1, 0, 0], [0] * 5)
    assert "web1–web3: Step 1, Run it: **stopped" in run.receipt


async def test_step_by_step_asks_once_for_a_whole_wave(rig, remote):
    await rig.file(replace(MARK, waves="2,3"))
    await rig.start(review=True)
    await rig.settled()
    await rig.tap("skip")
    assert "3 hosts: web3–web5" in rig.messages[-1].text
    assert ((await rig.tap("step")).state, counts(remote)) == ("done", [0, 0, 1, 1, 1])


async def test_values_reach_commands_files_checks_and_undos_as_data(rig, remote):
    note = Parameter("note", value=f"it's $(touch {remote}/x) {{{{secret:db}}}}")
    steps = (
        sh("echo ' shared '; echo noise >&2", "lb1", save="one"),
        sh(
            "printf '%s\\n%s' {{host:name}} {{param:note}}",
            "web",
            save="own",
            undo="echo {{output:own}} > {{host:dir}}/back",
        ),
        Step("Write.", "web", Write("{{host:dir}}/f", "{{output:one}}|{{output:own}}|{{secret:db}}")),
    )
    check = Check("There.", "web", "grep -qF {{output:one}} {{host:dir}}/f")
    run = await rig.run(*steps, checks=[check], parameters=[note])
    assert run.state == "done"
    assert (remote / "web4/f").read_text() == f"shared|web4\n{note.value}|s3cr3t word"
    await rig.do(rig.runs.verify, rig.actor(), "plan")
    await rig.settled()
    assert "Checks passed: 5 of 5" in rig.said and "There (web1–web5): **passed" in rig.said
    await rig.undo()
    assert (remote / "web4/back").read_text() == f"web4\n{note.value}\n"
    assert not (remote / "x").exists() and "s3cr3t" not in rig.said


async def test_a_saved_output_is_kept_out_of_the_chat(rig, remote):
    write = Step("Write.", "", Write(f"{remote}/f", "{{output:made}}\n"))
    run = await rig.run(sh("echo hunter$((1 + 1))", "web1", save="made"), write)
    assert lines(remote / "f") == ["hunter2"] and "hunter2" not in rig.said + receipt.record(run).text
    run = await rig.run(sh("echo another", "web1", save="made"), write)
    assert lines(remote / "f") == ["another"] and "hunter2" not in rig.said + receipt.record(run).text


@pytest.mark.parametrize(
    "command", ["head -c 20000 /dev/zero | tr '\\0' x", r"printf 'a\0b'", r"printf '\377'", "false"]
)
async def test_without_a_fit_output_the_step_that_needs_it_does_not_start(rig, remote, command):
    run = await rig.run(sh(command, "web1", save="dir"), sh(f"touch {remote}/{{{{output:dir}}}}ran", "web1"))
    assert run.entries[0].failed
    run = await rig.tap("skip")
    assert run.state == "failed" and "The output `dir` is missing" in run.receipt
    assert not list(remote.glob("*ran"))


async def test_unless_spares_a_step_and_its_undo_and_cannot_write(rig, remote):
    (remote / "web2/ran").write_text("old\n")
    run = await rig.run(
        replace(MARK, unless="touch {{host:dir}}/wrote 2>/dev/null || true\ntest -e {{host:dir}}/ran\ntrue")
    )
    assert counts(remote) == [1] * 5 and "web2: **unchanged**" in run.receipt
    await rig.undo()
    assert counts(remote) == [0, 1, 0, 0, 0] and not list(remote.glob("*/wrote"))


@pytest.mark.parametrize("unless", ["touch {{host:dir}}/wrote", "sudo test ! -e {{param:file}}"])
async def test_an_unless_that_cannot_be_asked_neither_runs_nor_spares_its_step(rig, remote, unless):
    run = await rig.run(replace(MARK, unless=unless), parameters=[Parameter("file", value="a b")])
    assert (run.entries[0].progress, counts(remote)) == ("failed", [0] * 5)


async def test_a_wait_tries_until_it_passes_and_cannot_write(rig, remote):
    await rig.file(sh(f"touch {remote}/wrote 2>&1 || cat {remote}/up", "web1", wait=60), sh(f"touch {remote}/next"))
    await rig.start()
    await until(lambda: "**running**" in rig.said)
    await asyncio.sleep(0.5)
    assert not (remote / "next").exists()
    (remote / "up").touch()
    assert (await rig.settled()).state == "done" and not (remote / "wrote").exists()


async def test_a_wait_that_never_passes_fails_with_its_last_words_even_in_a_pipe(rig, remote):
    run = await rig.run(sh(f"cat {remote}/up | cat", "web1", wait=1))
    assert run.entries[0].progress == "timed_out" and "No such file" in run.receipt
    assert await rig.choices() == ("retry", "skip")


async def test_a_failure_between_a_file_and_its_reload_says_that_the_reload_is_owed(rig, remote):
    write = Step("Write.", "web", Write("{{host:dir}}/conf", "new\n"), waves="1,2")
    run = await rig.run(write, sh("test {{host:name}} != web3", "web"), replace(MARK, undo="", reload=True))
    assert "**A reload is owed on web3:**" in run.receipt
    assert "owed" not in (await rig.tap("skip")).receipt


async def test_drift_and_rehearsal_fold_the_hosts_that_are_alike(rig, remote):
    for number in range(1, 6):
        (remote / f"web{number}/conf").write_text("port = 80\n" if number != 3 else "port = 81\n")
    plan = await rig.file(Step("Edit.", "web", Edit("{{host:dir}}/conf", "port = 80", "port = 82")))
    await rig.do(rig.runs.rehearse, rig.actor(), "plan", plan)
    await rig.settled()
    assert rig.said.count("+port = 82") == 1 and "web1, web2, web4, web5:" in rig.said
    assert "web3: Step 1 would fail" in rig.said and "web5:{{host:dir}}/conf" in rig.said
    (remote / "web5/conf").write_text("port = 80\nmore\n")
    await rig.start()
    assert (await rig.settled()).state == "asking" and "web5:" in rig.messages[-1].text
    assert lines(remote / "web1/conf")[-1] == "80"


async def test_a_rollout_locks_its_hosts_and_the_one_that_it_goes_through(rig, remote):
    await rig.file(sh(f"touch {remote}/began; until [ -e {remote}/go ]; do sleep 0.02; done", "web", via="lb1"))
    await rig.start()
    await until((remote / "began").exists)
    for host in ("lb1", "web5"):
        await rig.file(sh(f"test -e {remote}/go", host), slug=host)
        await rig.start(host)
        await until(lambda host=host: f"has finished on {host}" in rig.said)
    (remote / "go").touch()
    assert [(await rig.settled(slug)).state for slug in ("plan", "lb1", "web5")] == ["done"] * 3


@pytest.mark.parametrize(
    "step", [MARK, sh("true", "web1,web2", via="web4"), Step("Copy.", "web1", Copy("/none/b", "/none/a", "web4"))]
)
async def test_one_two_person_host_in_any_role_makes_a_rollout_need_two(tmp_path, settings, step):
    settings["hosts"]["web4"] |= {"two_person": True}
    async with Rig(tmp_path, **settings) as rig:
        await rig.file(step)
        assert [await rig.approve(), await rig.approve(person="telegram:2")] == [False, True]


async def test_on_a_two_person_host_passing_the_pause_takes_two(tmp_path, settings, remote):
    settings["hosts"]["web4"] |= {"two_person": True}
    async with Rig(tmp_path, **settings) as rig:
        await rig.file(replace(MARK, pause="first"))
        await rig.approve(person="telegram:2")
        await rig.start()
        await rig.settled()
        await rig.tap("continue")
        assert counts(remote) == [1, 0, 0, 0, 0]
        assert (await rig.tap("continue", person="telegram:2")).state == "done"


@pytest.mark.parametrize(
    ("host", "members", "said"),
    [
        ({"address": "localhost"}, "12345", "@localhost"),
        ({"vars": {"dir": "/elsewhere"}}, "12345", "→ /elsewhere"),
        ({}, "1245", "web: web1–web5 → web1, web2, web4, web5"),
    ],
)
async def test_a_run_does_not_go_on_to_a_host_that_is_not_as_approved(tmp_path, settings, remote, host, members, said):
    async with Rig(tmp_path, **settings) as rig:
        await rig.run(replace(MARK, pause="first"))
    settings["hosts"]["web3"] |= host
    settings["groups"]["web"] = [f"web{number}" for number in members]
    async with Rig(tmp_path, **settings) as rig:
        run = await rig.tap("continue")
    assert counts(remote) == [1, 0, 0, 0, 0] and said in run.receipt


async def test_a_change_to_a_host_that_has_finished_holds_nothing_up(tmp_path, settings, remote):
    async with Rig(tmp_path, **settings) as rig:
        await rig.run(replace(MARK, pause="first"))
    del settings["hosts"]["web1"], settings["groups"]["web"][0]
    async with Rig(tmp_path, **settings) as rig:
        assert ((await rig.tap("continue")).state, counts(remote)) == ("done", [1] * 5)


@pytest.mark.parametrize("more", [{"waves": "1,all"}, {"waves": "1,all", "pause": "first"}])
async def test_the_next_host_takes_the_place_of_a_canary_that_is_left_out(tmp_path, settings, remote, more):
    settings["hosts"]["web1"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        await rig.run(replace(MARK, **more), checks=[Check("Healthy.", "web", f"test -e {remote}/healthy")])
        assert ((await rig.tap("without")).state, counts(remote)) == ("failed", [0, 1, 0, 0, 0])
        (remote / "healthy").touch()
        await rig.tap("retry")
        if "pause" in more:
            assert counts(remote) == [0, 1, 0, 0, 0] and "first wave, on web2." in rig.messages[-1].text
            await rig.tap("continue")
        assert counts(remote) == [0, 1, 1, 1, 1]


async def test_the_pause_is_still_due_when_the_second_wave_is_left_out(tmp_path, settings, remote):
    settings["hosts"]["web2"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        await rig.run(replace(MARK, pause="first"))
        assert ((await rig.tap("without")).state, counts(remote)) == ("asking", [1, 0, 0, 0, 0])
        assert "Go on with web3–web5?" in rig.said


async def test_a_retry_does_not_take_a_half_done_step_for_done(rig, remote):
    step = sh(f"mkdir -p {remote}/app; test -e {remote}/fixed; touch {remote}/app/ok", unless=f"test -d {remote}/app")
    await rig.run(step)
    (remote / "fixed").touch()
    assert (await rig.tap("retry")).entries[0].progress == "done" and (remote / "app/ok").exists()


@pytest.mark.parametrize("command", ["sh -c 'echo {{output:x}}'", "[[ {{output:x}} -gt 3 ]]", "eval echo {{output:x}}"])
async def test_an_output_does_not_reach_a_place_where_it_would_be_code(rig, remote, command):
    run = await rig.run(sh(f"echo 'a[$(touch {remote}/ran)]'", save="x"), sh(command))
    assert "is not a plain word" in run.receipt and not (remote / "ran").exists()


async def test_later_waves_get_the_file_that_the_canary_got(rig, remote):
    for file in (remote / "build", remote / "web1/app"):  # the canary has it already
        file.write_text("tried\n")
    await rig.run(Step("Copy.", "web", Copy("{{host:dir}}/app", f"{remote}/build", "lb1"), pause="first"))
    (remote / "build").write_text("untried\n")
    assert "has changed since other hosts got it" in (await rig.tap("continue")).receipt
    (remote / "build").write_text("tried\n")
    await rig.tap("retry")
    assert [lines(file) for file in remote.glob("*/app")] == [["tried"]] * 5


async def test_a_copys_source_must_answer_before_anything_runs(tmp_path, settings, remote):
    settings["hosts"]["lb1"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        run = await rig.run(MARK, Step("Copy.", "web", Copy("{{host:dir}}/app", "/build", "lb1")))
    assert (run.state, counts(remote)) == ("cancelled", [0] * 5)


async def test_a_variable_may_not_hold_a_secret(tmp_path, settings):
    settings["hosts"]["web3"] |= {"vars": {"dir": "s3cr3t word"}}
    async with Rig(tmp_path, **settings) as rig:
        with pytest.raises(Problem, match="secret_in_plan"):
            await rig.file(MARK)


async def test_a_copy_goes_to_every_host_once_and_is_undone(rig, remote):
    (remote / "web2/key").write_text("old\n")
    made = sh(f"echo PRIVATE > {remote}/made; echo {remote}/made", "lb1", save="file", no_undo=True)
    copy = Step("Copy.", "web", Copy("{{host:dir}}/key", "{{output:file}}", "lb1", 0o640))
    run = await rig.run(made, copy)
    assert [(lines(file), file.stat().st_mode & 0o777) for file in remote.glob("*/key")] == [(["PRIVATE"], 0o640)] * 5
    assert "PRIVATE" not in run.receipt + receipt.record(run).text
    await rig.start()
    assert "web1–web5: **unchanged**" in (await rig.settled()).receipt
    await rig.undo()
    assert [lines(file) for file in remote.glob("*/key")] == [["old"]]
