from dataclasses import replace

import pytest

from bot.plans.format.plan import Edit, Step, Write
from bot.runs import detached
from bot.runs.rollback import scope, timer
from tests.fakes.sshd import Sshd, make_key
from tests.fakes.waiting import until
from tests.runs.rig import Rig, compiled, lines, progress, sh, unstarted


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path) as server:
        yield server


@pytest.fixture
async def rig(tmp_path, server):
    async with Rig(tmp_path, hosts={"web1": server.config}, limits={"rollback_seconds": 3}) as rig:
        yield rig


def change_sshd(server, setting):
    edit = Edit(str(server.config_file), "UsePAM no", f"UsePAM no\n{setting}")
    return Step("Change sshd.", "web1", edit), sh(f"kill -HUP {server.pid}", "web1")


async def test_the_timer_lets_us_back_in_after_a_reload_locks_us_out(rig, server):
    original = server.config_file.read_bytes()
    await rig.file(*change_sshd(server, "DenyUsers *"), sh(f"touch {server.home}/next", "web1"))
    await rig.start()
    await until(lambda: "DenyUsers" in server.log_file.read_text())
    server.drop_connections()
    run = await rig.settled()
    assert (progress(run), await rig.state()) == (["rolled_back", "rolled_back", "waiting"], "failed")
    assert server.config_file.read_bytes() == original and "Login works now" in run.receipt
    await rig.inventory.fresh_login("web1")


async def test_a_change_that_leaves_the_way_in_open_is_kept(rig, server):
    logins = server.logins
    run = await rig.run(*change_sshd(server, "MaxAuthTries 5"))
    assert run.state == "done" and server.logins >= logins + 2
    assert "MaxAuthTries 5" in server.config_file.read_text()


async def test_a_search_of_the_processes_does_not_find_an_armed_timer(rig, server):
    edit, reload = change_sshd(server, "MaxAuthTries 5")
    search = sh(f"! pgrep -af '{server.config_file.name}.*saved-|absent-service'", "web1")
    run = await rig.run(replace(edit, undo="echo absent-service"), search, reload)
    assert run.state == "done", run.receipt


async def test_a_replaced_key_comes_back_even_if_the_bot_is_gone(rig, server, tmp_path):
    original, other = server.authorized_keys.read_text(), make_key(tmp_path / "other").with_suffix(".pub").read_text()
    await rig.file(Step("Replace the key.", "web1", Write("~/.ssh/authorized_keys", other)))
    await rig.start()
    await until(lambda: server.authorized_keys.read_text() == other)
    await rig.shut_down()
    server.drop_connections()
    await until(lambda: server.authorized_keys.read_text() == original)
    rig.boot()
    assert progress(await rig.settled()) == ["rolled_back"]


async def test_a_step_with_no_way_back_needs_a_second_yes(rig, server):
    (server.home / "nmcli").write_text(f"#!/bin/sh\necho x >> {server.home}/ran\n")
    (server.home / "nmcli").chmod(0o755)
    await rig.run(sh(f"{server.home}/nmcli connection down x", "web1"))
    assert not lines(server.home / "ran") and "undo command" in rig.said
    assert ((await rig.tap("unguarded")).state, lines(server.home / "ran")) == ("done", ["x"])


async def test_the_timer_restores_roots_files_and_settings_and_runs_commands_as_the_account(tmp_path):
    with Sshd(tmp_path, unprivileged=True, sudo=True) as server:
        async with Rig(tmp_path, hosts={"web1": server.config}) as rig:
            host, home = rig.inventory.get("web1"), server.home
            for name in ("file", "rules"):
                (home / name).write_text("old")
            (home / "keys").mkdir(mode=0o700)
            setting = scope.Setting(f"cat {home}/rules", f"cat > {home}/rules")
            command = "echo $(id -u) {{secret:word}} > who"
            way_back = scope.Rescue((1,), ("file", "new", "keys"), (setting,), ((command, True),))
            folder = await detached.make_folder(host, str(home), "")
            await timer.start(host, f"{folder}/timer", f"{folder}/1", way_back, {"word": "sesame"}, 2, sudo=True)
            for name in ("file", "rules", "new"):
                (home / name).write_text("changed")
            (home / "keys").chmod(0o777)
            assert await until(lambda: lines(home / "who")) == [str(server.uid), "sesame"]
            verdict = await timer.disarm(host, f"{folder}/timer")
            assert verdict.fired and verdict.clean and not (home / "new").exists()
            assert lines(home / "file") + lines(home / "rules") == ["old", "old"]
            assert (home / "keys").stat().st_mode & 0o777 == 0o700


def way_back(*steps):
    run = unstarted(compiled(*steps))
    return scope.for_entry(run, run.entries[-1])


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("cd /etc/ssh && sudo sed -i 's/22/2222/' sshd_config", "/etc/ssh/sshd_config"),
        ("cd ~/.ssh; echo key > authorized_keys", "~/.ssh/authorized_keys"),
        ("sudo cp /tmp/50-lan.yaml /etc/netplan/", "/etc/netplan/50-lan.yaml"),
        ("sudo install -m 644 /tmp/a.conf /etc/ssh/sshd_config.d", "/etc/ssh/sshd_config.d/a.conf"),
    ],
)
def test_the_timer_saves_the_file_that_the_command_really_changes(command, file):
    assert file in way_back(sh(command, "a")).paths


def test_the_timer_takes_commands_back_in_reverse_and_reloads_last():
    undos = ["ufw allow 1 && systemctl restart ufw", "systemctl reload ssh", "ufw allow 3 && systemctl restart ufw"]
    steps = (
        sh(command, "a", undo=undo) for command, undo in zip(["ufw deny 1", undos[1], "ufw deny 3"], undos, strict=True)
    )
    assert way_back(*steps).commands == ((undos[2], True), (undos[0], True), (undos[1], True))


def test_the_way_back_acts_only_on_what_the_plan_touched():
    edit, reload = Step("", "a", Write("/etc/ssh/sshd_config", "")), sh("sshd -t && sudo systemctl reload ssh", "a")
    found = way_back(sh("make", "a", undo="make clean"), edit, Step("", "a", Write("/etc/motd", "")), reload)
    assert (found.positions, found.paths, found.settings) == ((1, 3), ("/etc/ssh/sshd_config",), ())
    assert found.commands == (("{ sudo systemctl reload ssh || sudo systemctl restart ssh; }", False),)
    assert way_back(edit, sh("./apply", "a", undo="./drop-database")).commands == ()
    assert way_back(edit, reload, sh("make", "a")) is None
    assert way_back(edit, sh("systemctl reload ssh-unrelated", "b")) is None
    assert way_back(sh("sudo iptables -P INPUT DROP", "a")).settings[0].restore == "restore_iptables iptables"
    assert way_back(sh("sudo ip link set eth0 down", "a")).commands == (("sudo ip link set eth0 up", False),)
    assert "/etc/ufw/user.rules" in way_back(sh("sudo ufw deny 22", "a")).paths
