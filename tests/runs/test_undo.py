import os
import signal
import subprocess
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.problem import Problem
from bot.plans.format.plan import Check, Edit, Step, Write
from bot.policy.secrets import Masker
from bot.runs import edits
from bot.store import snapshots as store
from bot.store.snapshots import snapshots as table
from tests.fakes.sshd import Sshd, program
from tests.fakes.waiting import free_port, until
from tests.runs.rig import Rig, compiled, lines, progress, sh


def answers(port):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}").read()
    except OSError:
        return None


async def test_nginx_moves_to_another_port_and_back(rig, remote):
    nginx, conf, old, new = program("nginx"), remote / "nginx.conf", free_port(), free_port()
    temporary = "".join(f"{kind}_temp_path {remote};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    user = "user root;" if os.geteuid() == 0 else ""
    original = (
        f"{user}pid {remote}/pid; error_log {remote}/errors;\r\nevents {{}}\r\nhttp {{ access_log off; {temporary}\r\n"
        f"server {{\r\nlisten 127.0.0.1:{old};\r\nreturn 200 shop; }} }}"
    ).encode()
    conf.write_bytes(original)
    server = subprocess.Popen([nginx, "-e", "stderr", "-c", conf, "-g", "daemon off;"])
    try:
        await until(lambda: answers(old))
        reload = f"{nginx} -e stderr -c {conf} -s reload"
        curl = f"{program('curl')} -fsS --noproxy '*' --retry 9 --retry-connrefused --retry-delay 1 127.0.0.1:{new}"
        run = await rig.run(
            Step("Move.", "web1", Edit(str(conf), f"listen 127.0.0.1:{old};", f"listen 127.0.0.1:{new};")),
            sh(reload, "web1", undo=reload),
            checks=[Check("It answers.", "web1", curl)],
        )
        assert (run.state, answers(new)) == ("done", b"shop")
        await rig.undo()
        assert (conf.read_bytes(), await rig.state()) == (original, "undone")
        await until(lambda: answers(old) and not answers(new))
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait()


async def test_undo_goes_backwards_keeps_hand_edits_and_names_what_it_cannot_revert(rig, remote):
    (remote / "edited").write_text("old\n")
    await rig.run(
        Step("New.", "web1", Write(f"{remote}/deep/er/new", "x\n")),
        Step("Edit.", "web1", Write(f"{remote}/edited", "new\n")),
        sh("true", undo=f"echo a >> {remote}/order"),
        sh("true", undo=f"cat {remote}/deep/er/new >> {remote}/order"),
        sh(f"touch {remote}/lasting"),
        sh("false"),
        sh("true", undo=f"echo never >> {remote}/order"),
    )
    (remote / "edited").write_text("by hand\n")
    run = await rig.tap("undo")
    assert (lines(remote / "order"), lines(remote / "edited")) == (["x", "a"], ["by", "hand"])
    assert not (remote / "deep").exists()
    assert "someone has edited it since" in run.receipt and "no undo command" in run.receipt
    assert run.receipt.startswith("**plan** is partly undone. Steps left as they are: 2, 5.")


async def test_an_undo_is_undone_only_on_request(rig, remote):
    await rig.run(Step("New.", "", Write(f"{remote}/a", "x\n")), sh(f"echo x >> {remote}/ran", undo="true"))
    await rig.undo()
    await rig.undo()
    assert not (remote / "a").exists()
    await rig.tap("redo")
    assert (lines(remote / "a"), lines(remote / "ran"), await rig.state()) == (["x"], ["x"], "partly_undone")
    await rig.undo()
    assert not (remote / "a").exists()


@pytest.mark.parametrize("ending", ["", " && echo restart"])
async def test_an_undo_command_runs_once_for_one_run_of_its_step(rig, remote, ending):
    await rig.run(sh("true", undo=f"echo x >> {remote}/undone{ending}"), sh(f"echo x >> {remote}/reloads", reload=True))
    await rig.undo()
    await rig.undo()
    await rig.tap("redo")
    assert len(lines(remote / "reloads")) == 2, "a reload without the commands around it is asked about"
    await rig.tap("step")
    await rig.undo()
    assert progress(await rig.tap("undo")) == ["done"]
    assert (lines(remote / "undone"), len(lines(remote / "reloads")), await rig.state()) == (["x"], 4, "undone")


@pytest.mark.parametrize(("choice", "survives"), [("skip", True), ("undo", False)])
async def test_a_failed_steps_undo_command_is_asked_about(rig, remote, choice, survives):
    (data := remote / "data").mkdir()
    await rig.run(sh("true", undo=f"touch {remote}/undone"), sh(f"mkdir {data}", undo=f"rmdir {data}"))
    await rig.tap("undo")
    assert data.exists() and "File exists" in rig.messages[-1].text and f"rmdir {data}" in rig.messages[-1].text
    await rig.tap(choice)
    assert (data.exists(), (remote / "undone").exists(), await rig.state()) == (
        survives,
        True,
        "partly_undone" if survives else "undone",
    )


async def test_undo_reaches_the_run_before(rig, remote):
    for content in ("1\n", "2\n"):
        await rig.run(Step("Write.", "", Write(f"{remote}/a", content)))
    await rig.undo()
    assert (lines(remote / "a"), await rig.state()) == (["1"], "partly_undone")
    assert "An earlier run is still in place" in rig.said and await rig.choices() == ("earlier", "leave")
    await rig.undo()
    await rig.tap("earlier")
    assert (lines(remote / "a"), await rig.state()) == ([], "undone")


async def test_an_undo_stops_at_a_failure_and_a_second_goes_on_from_there(rig, remote):
    with pytest.raises(Problem, match="nothing_to_undo"):
        await rig.undo()
    await rig.run(
        *(
            sh("true", undo=undo)
            for undo in (f"echo a >> {remote}/ran", f"test -e {remote}/ok", f"echo c >> {remote}/ran")
        ),
        sh(f"echo reload >> {remote}/ran", reload=True),
    )
    assert (progress(await rig.undo()), await rig.state()) == (["done", "done", "failed", "waiting"], "partly_undone")
    (remote / "ok").touch()
    await rig.undo()
    assert (lines(remote / "ran"), await rig.state()) == (["reload", "reload", "c", "a"], "undone")


async def test_upgrades_are_undone_to_the_first_version_although_each_undo_restarts(rig, remote):
    def move(to):
        return f"echo {to} > {remote}/version && echo restart {to} >> {remote}/log"

    await rig.run(sh(move(2), undo=move(1)), sh(move(3), undo=move(2)))
    run = await rig.undo()
    assert (lines(remote / "version"), await rig.state()) == (["1"], "undone")
    assert run.receipt.index("In this order") < run.receipt.index("Step 2") < run.receipt.index("Step 1")


async def test_each_host_restarts_on_its_old_file_while_it_is_out_of_service(rig, remote):
    steps, log = [], remote / "log"
    for name, host in (("a", ""), ("b", "web1")):
        (remote / name).write_text("old\n")
        drain, enable = f"echo drain-{name} >> {log}", f"echo enable-{name} >> {log}"
        restart = sh(f"echo restart-{name}-$(cat {remote}/{name}) >> {log}", host, reload=True)
        edit = Step("Edit.", host, Edit(f"{remote}/{name}", "old", "new"))
        steps += [sh(drain, host, undo=enable), edit, restart, sh(enable, host, undo=drain)]
    await rig.run(*steps)
    log.unlink()
    await rig.undo()
    assert lines(log) == ["drain-b", "restart-b-old", "enable-b", "drain-a", "restart-a-old", "enable-a"]


async def test_a_step_that_says_it_has_no_undo_is_left_without_alarm(rig, remote):
    await rig.run(sh(f"touch {remote}/dump", no_undo=True), Step("New.", "", Write(f"{remote}/a", "x\n")))
    run = await rig.undo()
    assert run.receipt.startswith("The undo of **plan** has finished.\n") and "as the plan says" in run.receipt
    assert (await rig.state(), (remote / "dump").exists()) == ("undone", True)


async def test_a_run_with_no_way_back_is_not_called_undone(rig, remote):
    await rig.run(sh(f"touch {remote}/lasting"))
    assert (await rig.undo()).receipt.startswith("Nothing of **plan** was taken back.")
    assert await rig.state() == "done"


async def test_an_undo_whose_copy_is_damaged_fails_and_leaves_the_file(rig, remote):
    (remote / "a").write_text("old\n")
    await rig.run(Step("Write.", "", Write(f"{remote}/a", "new\n")))
    for copy in (rig.config.state_dir / "snapshots").iterdir():
        copy.write_text("damaged\n")
    assert (progress(await rig.undo()), lines(remote / "a")) == (["failed"], ["new"])


async def test_a_failing_part_of_a_pipe_fails_an_undo(rig, remote):
    await rig.run(sh("true", undo=f"cat {remote}/no-dump | cat"))
    assert progress(await rig.undo()) == ["failed"]


async def test_roots_file_is_changed_and_restored_through_sudo(tmp_path):
    with Sshd(tmp_path, unprivileged=True, sudo=True) as server:
        file = server.home / "private"
        file.write_text("old\n")
        file.chmod(0o600)
        async with Rig(tmp_path, hosts={"web1": server.config}) as rig:
            await rig.run(Step("Edit.", "web1", Edit(str(file), "old", "new")))
            assert lines(file) == ["new"]
            await rig.undo()
            assert (lines(file), file.stat().st_uid, file.stat().st_mode & 0o777) == (["old"], 0, 0o600)


@pytest.mark.parametrize("host", ["", "web1"])
async def test_edits_can_be_shown_undone_and_redone(rig, remote, host):
    script, link, folder = remote / "script", remote / "link", remote / "folder"
    script.write_bytes(b"\0\1")
    script.chmod(0o750)
    link.symlink_to("script")
    folder.mkdir()
    for path, data in ((link, None), (script, None), (folder, None), (remote / "a", b"1\n"), (remote / "a", b"2\n")):
        await rig.snapshots.change("chat", host, str(path), data)
    difference = await rig.snapshots.diff("chat", str)
    assert "+2" in difference and "+1\n" not in difference
    await rig.do(rig.runs.undo_edits, rig.actor(), "chat", "")
    await rig.settled()
    assert (link.read_bytes(), link.is_symlink(), script.stat().st_mode & 0o777) == (b"\0\1", True, 0o750)
    assert folder.is_dir() and not await rig.do(store.of, "chat") and rig.said.count("Restored") == 3
    assert rig.said.count("which was new") == 1
    assert (await rig.snapshots.restore("chat", redo=True)).restored
    assert list(remote.iterdir()) == [remote / "a"]
    await rig.do(store.forget, "chat", *store.Standing)
    assert not (await rig.snapshots.restore("chat")).restored


async def test_a_hand_edit_between_two_changes_survives(rig, remote):
    file = remote / "a"
    await rig.snapshots.change("chat", "", str(file), b"1")
    file.write_text("hand")
    await rig.snapshots.change("chat", "", str(file), b"2")
    assert ((await rig.snapshots.restore("chat")).kept, file.read_text()) == ([str(file)], "hand")


async def test_snapshots_have_a_size_limit_and_expire(tmp_path, remote):
    async with Rig(tmp_path, limits={"snapshot_megabytes": 1}) as rig:
        (remote / "big").write_bytes(bytes(2**20 + 1))
        await rig.snapshots.change("big", "", f"{remote}/big", None)
        assert [name for name, _ in (await rig.snapshots.restore("big")).not_revertible] == [f"{remote}/big"]
        await rig.snapshots.change("old", "", f"{remote}/a", b"old")
        await rig.do(lambda tx: tx.execute(table.update().values(created_at=0)))
        await rig.snapshots.change("new", "", f"{remote}/b", b"new")
        copies = rig.config.state_dir / "snapshots"
        for copy in copies.iterdir():
            os.utime(copy, (0, 0))
        await rig.snapshots.expire()
        assert [copy.read_bytes() for copy in copies.iterdir()] == [b"new"]
        assert not await rig.do(store.of, "old")


@given(st.lists(st.sampled_from(["a", "ab", "b a", ""]), min_size=1, max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_an_edit_replaces_one_whole_line_or_refuses(content, ending):
    def saved(rows):
        return "".join(row + ending for row in rows).encode()

    def apply():
        spec = compiled(Step("", action=Edit("f", "a", "x\ny")))
        return edits.apply(spec, spec.tasks[0], saved(content), Masker((), b""), {})

    if content.count("a") == 1:
        at = content.index("a")
        assert apply() == saved([*content[:at], "x", "y", *content[at + 1 :]])
    else:
        with pytest.raises(Problem):
            apply()


@pytest.mark.parametrize("text", [b"port = 8080\n", b"# port = 80\n", b"a = port = 80\nb = port = 80\n"])
def test_an_edit_after_a_command_never_cuts_a_word_or_lands_in_a_comment(text):
    spec = compiled(sh("install it"), Step("", action=Edit("f", "port = 80", "port = 81")))
    assert edits.apply(spec, spec.tasks[1], b"  port = 80;\n", Masker((), b""), {}) == b"  port = 81;\n"
    with pytest.raises(Problem):
        edits.apply(spec, spec.tasks[1], text, Masker((), b""), {})
