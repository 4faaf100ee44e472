"""The rollback timer as a unit. systemd is a stand-in here, in a private mount namespace; the lab has the real one."""

import asyncio
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from bot.domain.problem import Problem
from bot.runs import detached
from bot.runs.rollback import timer
from bot.runs.rollback.scope import Rescue
from tests.fakes.sshd import Sshd, require
from tests.fakes.waiting import until
from tests.runs.rig import Rig, lines

SYSTEMCTL = """#!/bin/sh
for unit; do :; done
case $* in
  show*) echo Version=252;;
  *reboot) echo x >>/var/lib/reboots;;
  start*) env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin setsid \\
    $(sed -n 's/^ExecStart=//p' "/etc/systemd/system/$unit") </dev/null >/dev/null 2>&1 & echo $! >/var/lib/pid;;
  *) exit 1;;
esac
"""


class Booted(Sshd):
    """A server whose units, /var/lib and boot id are scratch files."""

    def _command(self):
        require(Path("/etc/systemd/system").is_dir(), "/etc/systemd/system")
        self.units, self.lib, programs = (self.folder / name for name in ("units", "lib", "bin"))
        for folder in (self.units, self.lib, programs):
            folder.mkdir()
        (programs / "systemctl").write_text(SYSTEMCTL)
        (programs / "systemctl").chmod(0o755)
        (self.folder / "boot_id").write_text("first\n")
        *start, script = super()._command()
        mounts = f"""
            mount -nt tmpfs -o mode=755 none /run; mkdir -p /run/sshd /run/systemd/system
            mount -n --bind {self.units} /etc/systemd/system; mount -n --bind {self.lib} /var/lib
            mount -n --bind {programs} /usr/local/bin
            mount -n --bind {self.folder}/boot_id /proc/sys/kernel/random/boot_id"""
        return [*start, f"set -e{mounts}\n{script}"]

    @property
    def installed(self):
        return [*self.units.rglob("planbot-*"), *self.lib.glob("planbot-*")]

    def shut_down(self):
        with suppress(ProcessLookupError, FileNotFoundError):
            os.kill(int((self.lib / "pid").read_text()), signal.SIGTERM)

    def boot(self):
        (self.folder / "boot_id").write_text("second\n")
        for unit in self.units.glob("multi-user.target.wants/*"):
            subprocess.run(
                ["nsenter", "-m", "-t", str(self.pid), "/usr/local/bin/systemctl", "start", unit.name], check=True
            )


@pytest.fixture
def server(tmp_path):
    with Booted(tmp_path, unprivileged=True, sudo=True) as server:
        yield server
        server.shut_down()


@pytest.fixture
async def host(tmp_path, server):
    async with Rig(tmp_path, hosts={"web1": server.config}) as rig:
        yield rig.inventory.get("web1")


async def armed(host, server, seconds, sudo=True, **more):
    """The folder of a timer that guards a change to a file."""
    (server.home / "file").write_text("old")
    server.give(server.home / "file")
    rescue = Rescue((1,), ("file",), (), (("echo $(id -u) {{secret:word}} > who", True),))
    folder = await detached.make_folder(host, str(server.home), "")
    await timer.start(host, f"{folder}/timer", f"{folder}/1", rescue, {"word": "sesame"}, seconds, sudo, **more)
    (server.home / "file").write_text("new")
    return f"{folder}/timer"


async def test_it_waits_for_a_reboot_then_restores_as_the_account_and_reboots_again(host, server):
    folder = await armed(host, server, 1, reboot_seconds=60)
    await asyncio.sleep(1.5)
    assert lines(server.home / "file") == ["new"] and await timer.is_ticking(host, folder)
    server.shut_down()
    server.boot()
    assert await until(lambda: lines(server.home / "who")) == [str(server.uid), "sesame"]
    verdict = await timer.disarm(host, folder)
    assert verdict.fired and verdict.clean and not server.installed
    assert lines(server.home / "file") + lines(server.lib / "reboots") == ["old", "x"]
    await detached.remove_folder(host, str(Path(folder).parent))
    assert not Path(folder).parent.exists()


async def test_a_login_after_a_reboot_cancels_it_and_only_root_could_read_its_secret(host, server):
    folder = await armed(host, server, 60)
    files = [file for place in (server.home, server.lib, server.units) for file in place.rglob("*") if file.is_file()]
    (kept_in,) = [file.parent.stat() for file in files if b"sesame" in file.read_bytes()]
    assert (kept_in.st_uid, kept_in.st_mode & 0o777) == (0, 0o700)
    server.shut_down()
    server.boot()
    assert not (await timer.disarm(host, folder)).fired and not server.installed
    assert lines(server.home / "file") + lines(server.lib / "reboots") == ["new"]


async def test_it_does_not_fire_while_the_host_goes_down_nor_trust_another_accounts_folder(host, server):
    run_folder = Path(await armed(host, server, 1)).parent
    server.shut_down()
    await asyncio.sleep(1.5)
    shutil.copytree(run_folder.rename(server.home / "gone"), run_folder, symlinks=True)
    os.chown(run_folder, server.uid + 1, -1)
    server.boot()
    await until(lambda: not server.installed)
    assert lines(server.home / "file") == ["new"]


async def test_without_sudo_it_is_no_unit_and_does_not_promise_to_outlive_a_reboot(host, server):
    folder = await armed(host, server, 60, sudo=False)
    assert await timer.is_ticking(host, folder) and not server.installed
    await timer.disarm(host, folder)
    with pytest.raises(Problem) as refusal:
        await armed(host, server, 60, sudo=False, reboot_seconds=60)
    assert "needs systemd" in str(refusal.value.phrase)
