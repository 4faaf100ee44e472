"""The running guest. Its disk is an overlay that QEMU throws away, and it reaches no network."""

import asyncio
import shlex
import subprocess
import time

from tests.fakes.waiting import free_port
from tests.lab.image import program

KERNEL = "console=ttyS0 quiet mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0"
GONE_DOWN = "reboot: Restarting system"


class Guest:
    """Plans log in as `deploy` on `port`. The lab looks and prepares as root, through a second sshd."""

    def __init__(self, image, folder):
        self.image, self.serial, self.known_hosts = image, folder / "serial.log", folder / "known_hosts"
        self.port, self.console_port = free_port(), free_port()
        key = (image / "host_key.pub").read_text()
        self.known_hosts.write_text("".join(f"[127.0.0.1]:{port} {key}" for port in (self.port, self.console_port)))
        self._qemu = None

    @property
    def config(self):
        """An entry for `hosts:`."""
        files = {"key_file": str(self.image / "key"), "known_hosts": str(self.known_hosts)}
        return {"address": "127.0.0.1", "port": self.port, "user": "deploy", **files}

    @property
    def command(self):
        forwards = f"hostfwd=tcp:127.0.0.1:{self.port}-10.0.2.15:22"
        forwards += f",hostfwd=tcp:127.0.0.1:{self.console_port}-10.0.2.15:2222"
        return [
            *("setpriv", "--pdeathsig", "KILL", program("qemu-system-x86_64")),
            *("-nodefaults", "-no-user-config", "-display", "none", "-machine", "pc", "-m", "512", "-smp", "1"),
            *("-accel", "tcg,tb-size=256", "-cpu", "Nehalem"),  # no AVX, which is slow to emulate
            *("-kernel", self.image / "vmlinuz", "-initrd", self.image / "initrd.cpio", "-append", KERNEL),
            *("-drive", f"file={self.image}/disk.raw,format=raw,if=virtio,snapshot=on"),
            *("-netdev", f"user,id=net,restrict=on,ipv6=off,{forwards}"),
            *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"),
            *("-serial", f"file:{self.serial}"),
        ]

    def ssh(self, *options):
        settings = "BatchMode=yes IdentitiesOnly=yes KexAlgorithms=curve25519-sha256 ExitOnForwardFailure=yes"
        settings += " ConnectTimeout=10 ServerAliveInterval=10"
        return [
            *(program("ssh"), "-F", "none", "-i", str(self.image / "key"), "-p", str(self.console_port)),
            *(f"-o{each}" for each in (*settings.split(), f"UserKnownHostsFile={self.known_hosts}")),
            *(*options, "root@127.0.0.1"),
        ]

    async def start(self):
        self.serial.write_text("")
        self._qemu = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, start_new_session=True)
        await self.booted()

    def stop(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    @property
    def running(self):
        return bool(self._qemu) and self._qemu.poll() is None

    @property
    def reboots(self):
        return self._screen().count(GONE_DOWN)

    async def attempt(self, script, stdin=b"", seconds=300):
        command = [*self.ssh(), f"sh -ec {shlex.quote(script)}"]
        return await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True, timeout=seconds)

    async def root(self, script, stdin=b""):
        done = await self.attempt(script, stdin)
        assert done.returncode == 0, f"{script}\n{(done.stdout + done.stderr).decode()}"
        return done.stdout.decode().strip()

    async def until(self, script, seconds=180):
        """Wait for the script to succeed, across reboots too."""
        deadline = time.monotonic() + seconds
        while (done := await self.attempt(script)).returncode:
            assert self.running and "Kernel panic" not in self._screen(), f"The guest died.\n{self._screen()[-2000:]}"
            assert time.monotonic() < deadline, f"Gave up on: {script}\n{(done.stdout + done.stderr).decode()}"
            await asyncio.sleep(1)

    async def booted(self):
        await self.until("systemctl is-system-running --wait | grep -Ex 'running|degraded'")

    async def gone_down(self, reboots):
        """Wait until the kernel has begun that many reboots in all."""
        async with asyncio.timeout(180):
            while self.reboots < reboots:
                await asyncio.sleep(0.2)

    def _screen(self):
        return self.serial.read_text(errors="replace")
