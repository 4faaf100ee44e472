"""Taking a rollout back, and putting it back again."""

import asyncio
from dataclasses import replace

import pytest

from bot.plans.format.plan import Check, Edit, Step, Write
from bot.runs import journal
from bot.runs.run import Progress
from tests.fakes.waiting import free_port, until
from tests.runs.rig import Rig, lines, sh
from tests.runs.web import MARK, counts, logged, waves

WRITE = Step("Write.", "web", Write("{{host:dir}}/conf", "new\n"))


@pytest.fixture
async def rig(tmp_path, settings):
    async with Rig(tmp_path, **settings) as rig:
        yield rig


async def test_undo_goes_back_wave_by_wave_and_waits_before_a_host_returns(rig, remote):
    out, back = logged(remote, "out:", via="lb1").command, logged(remote, "in:").command
    steps = (
        sh(out, "web", via="lb1", waves="1,2", undo=back),
        Step("Write.", "web", Write("{{host:dir}}/conf", "new\n")),
        sh("cat {{host:dir}}/conf > {{host:dir}}/live || true", "web", reload=True),
        sh("! test -e {{host:dir}}/slow", "web", wait=60),
        sh(back, "web", via="lb1", undo=out),
    )
    await rig.run(*steps)
    (remote / "log").unlink()
    (remote / "web4/slow").touch()
    await rig.do(rig.runs.undo, rig.actor(), "plan")
    await until(lambda: "in:web5" in lines(remote / "log") and not lines(remote / "web4/live"))
    await asyncio.sleep(0.5)
    assert waves(remote, 3) == [{"out:web4", "out:web5", "in:web5"}]
    (remote / "web4/slow").unlink()
    run = await rig.settled()
    assert [{word[-4:] for word in each} for each in waves(remote, 4, 4, 2)] == [
        {"web4", "web5"},
        {"web2", "web3"},
        {"web1"},
    ]
    assert counts(remote, "live") == [0] * 5 and "web1–web5: **undone**" in run.receipt


async def test_a_later_stages_restart_finds_the_old_file_and_happens_out_of_the_pool(rig, remote):
    hosts, log = "web1,web2", f">> {remote}/log"
    out, back = f"echo out {log}", f"echo in {log}"
    await rig.run(
        replace(WRITE, host=hosts, waves="all"),
        sh("true", "lb1"),
        sh(out, hosts, via="lb1", undo=back),
        sh(f"(cat {{{{host:dir}}}}/conf || echo old) {log}", hosts, reload=True),
        sh(back, hosts, via="lb1", undo=out),
    )
    receipt = (await rig.undo()).receipt
    assert (
        lines(remote / "log") == ["out", "new", "in"] * 2 + ["out", "old", "in"] * 2 and "another reload" not in receipt
    )


async def test_a_file_step_with_an_unless_is_undone(rig, remote):
    await rig.run(replace(WRITE, unless="test -e {{host:dir}}/conf"))
    assert counts(remote, "conf") == [1] * 5
    assert ((await rig.undo()).state, counts(remote, "conf")) == ("undone", [0] * 5)


async def test_edits_of_the_proxys_one_file_are_taken_back_in_whatever_order_they_were_made(rig, remote):
    (pool := remote / "pool").write_text(original := "".join(f"web{number} up\n" for number in range(1, 6)))
    up, down = "{{host:name}} up", "{{host:name}} down"
    work = f"grep -x '{down}' {pool} >> {remote}/log; sleep 0.$(echo {{{{host:name}}}} | tr 2345 3102 | tr -d web)"
    await rig.run(
        Step("Drain.", "web", Edit(str(pool), up, down), via="lb1", waves="1,all"),
        sh(work, "web", undo=f"{work}1"),
        Step("Enable.", "web", Edit(str(pool), down, up), via="lb1"),
    )
    run = await rig.undo()
    assert (await rig.state(), pool.read_text(), lines(remote / "log").count("down")) == ("undone", original, 10)
    assert "web1–web5: **undone**" in run.receipt
    await rig.undo()
    assert ((await rig.tap("redo")).state, pool.read_text()) == ("done", original)


@pytest.mark.parametrize("gone", [False, True])
async def test_a_host_that_died_in_mid_step_or_has_left_the_config_holds_up_no_other(tmp_path, settings, remote, gone):
    async with Rig(tmp_path, **settings) as rig:
        run = await rig.run(replace(MARK, waves="1,all"))
        lost = replace(run.entries[2], progress=Progress.UNKNOWN)
        await rig.do(journal.record, run, lost)
    if gone:
        del settings["hosts"]["web3"], settings["groups"]["web"][2]
    else:
        (remote / "no_hosts").touch()
        settings["hosts"]["web3"] |= {"known_hosts": str(remote / "no_hosts")}
    async with Rig(tmp_path, **settings) as rig:
        await rig.undo()
        run = await rig.tap("without")
        assert (run.state, await rig.state(), counts(remote)) == ("undone", "partly_undone", [0, 0, 1, 0, 0])


async def test_an_undo_asks_before_it_goes_to_another_address(tmp_path, settings, web1, remote):
    async with Rig(tmp_path, **settings) as rig:
        await rig.run(MARK)
    settings["hosts"]["web3"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        assert "only if these are the same machines" in (await rig.undo()).receipt and counts(remote) == [1] * 5
        await rig.tap("continue")
        assert counts(remote) == [1, 1, 1, 0, 0]
    settings["hosts"]["web3"] |= {"port": free_port()}
    async with Rig(tmp_path, **settings) as rig:
        assert "only if these are the same machines" in (await rig.tap("retry")).receipt


async def test_a_line_that_was_edited_since_is_not_called_undone(rig, remote):
    (pool := remote / "pool").write_text("backend\n")
    await rig.run(Step("Add.", "web", Edit(str(pool), "backend", "backend\nserver {{host:name}}"), via="lb1"))
    pool.write_text(pool.read_text().replace("web5", "web5 weight 9"))
    assert "web5: **left as it is**" in (await rig.undo()).receipt
    assert pool.read_text() == "backend\nserver web5 weight 9\n"


async def test_a_host_is_not_called_undone_without_a_word_on_the_step_that_stays(rig):
    await rig.run(WRITE, replace(MARK, undo=""))
    receipt = (await rig.undo()).receipt
    assert "Steps left as they are: 2 (web1–web5)" in receipt
    assert "web1–web5: **undone** (step 2: can't be reverted" in receipt


async def test_putting_a_rollout_back_keeps_its_waits_gates_and_pause(rig, remote):
    wait, gate = sh(f"! test -e {remote}/slow", "web", wait=1), Check("Healthy.", "web", f"test ! -e {remote}/sick")
    await rig.run(replace(WRITE, pause="first"), wait, checks=[gate])
    await rig.tap("continue")
    await rig.undo()
    await rig.undo()
    for name in ("slow", "sick"):
        (remote / name).touch()
    assert "did not pass in time" in (await rig.tap("redo")).receipt
    for name, state in (("slow", "failed"), ("sick", "asking")):
        (remote / name).unlink()
        assert ((await rig.tap("retry")).state, counts(remote, "conf")) == (state, [1, 0, 0, 0, 0])
    assert ((await rig.tap("continue")).state, counts(remote, "conf")) == ("done", [1] * 5)
