"""A real OpenSSH server on loopback, with a scratch home. It alters no account on the machine."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

GUEST, GUEST_ID = "deploy", 54321


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def program(name):
    return require(shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin"), name)


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run([program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(path)


@cache
def _can_mount():
    if os.geteuid() or not shutil.which("unshare"):
        return False
    return subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode == 0


class Sshd:
    """`home` lies outside `folder`, which pytest closes to other accounts: put the host's files there.

    As root, the server runs in a mount namespace with its own account files. `sudo` and `shell` need that.
    Its `systemctl` is offline, so that no rollback timer becomes a unit of this machine.
    """

    def __init__(self, folder, unprivileged=False, sudo=False, extra_config="", *, shell="", address="127.0.0.1"):
        self.folder = Path(tempfile.mkdtemp(prefix="sshd-", dir=_made(folder)))
        self.sudo, self.extra_config, self.shell, self.address = sudo, extra_config, shell, address
        self._guest = unprivileged and os.geteuid() == 0
        self.user = GUEST if self._guest else getpass.getuser()
        self.uid = GUEST_ID if self._guest else os.geteuid()
        self.gid = GUEST_ID if self._guest else os.getegid()
        self.config_file, self.log_file = self.folder / "sshd_config", self.folder / "sshd.log"
        self.key_file, self.host_key = self.folder / "client_key", self.folder / "host_key"
        self.known_hosts = self.folder / "known_hosts"

    def __enter__(self):
        self._sshd = program("sshd")
        if self._guest or self.sudo or self.shell:
            require(_can_mount(), "root and a mount namespace")
        if self.sudo:
            program("sudo")
        with socket.socket(socket.AF_INET6 if ":" in self.address else socket.AF_INET) as probe:
            probe.bind((self.address, 0))
            self.port = probe.getsockname()[1]
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir="/tmp")).resolve()
        self.home.chmod(0o755)
        self._write_files()
        self._process = subprocess.Popen(self._command(), stdin=subprocess.DEVNULL, start_new_session=True)
        self.pid = self._process.pid
        try:
            self._wait_until_listening()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.drop_connections()
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.home, ignore_errors=True)

    @property
    def config(self):
        """An entry for `hosts:`."""
        return {
            "address": self.address,
            "port": self.port,
            "user": self.user,
            "key_file": str(self.key_file),
            "known_hosts": str(self.known_hosts),
        }

    @property
    def logins(self):
        return self.log_file.read_text().count("Accepted publickey")

    def give(self, *paths):
        """Make the login account the owner."""
        for path in paths:
            os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def drop_connections(self):
        """Cut every connection, as a network would: the listener and the commands live on."""
        self.signal_connections(signal.SIGKILL)

    def signal_connections(self, number):
        table = subprocess.run(["ps", "-Ao", "pid=,ppid=,comm="], capture_output=True, text=True).stdout
        rows = [line.split(None, 2) for line in table.splitlines()]
        servers = {int(row[0]): int(row[1]) for row in rows if len(row) == 3 and "sshd" in row[2]}
        family = [self.pid]
        for parent in family:
            family += [pid for pid in servers if servers[pid] == parent]
        for pid in family[1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _write_files(self):
        make_key(self.key_file)
        make_key(self.host_key)
        self.known_hosts.write_text(f"[{self.address}]:{self.port} {Path(f'{self.host_key}.pub').read_text()}")
        self.authorized_keys = _made(self.home / ".ssh") / "authorized_keys"
        shutil.copy(f"{self.key_file}.pub", self.authorized_keys)
        self.give(self.home, self.authorized_keys.parent, self.authorized_keys)
        # sshd takes the first value of each setting, so the test's own come first; a Match block has to be last.
        early, match, late = self.extra_config.partition("Match ")
        sftp = "" if "Subsystem" in early else f"Subsystem sftp internal-sftp -d {self.home}"
        self.config_file.write_text(
            f"{early}\nListenAddress {self.address}\nPort {self.port}\nHostKey {self.host_key}\n"
            f"PidFile {self.folder}/sshd.pid\nAuthorizedKeysFile {self.authorized_keys}\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin yes\nMaxStartups 100\n"
            f"PermitUserRC no\nSetEnv HOME={self.home} SYSTEMD_OFFLINE=1\n{sftp}\n{match}{late}\n"
        )

    def _command(self):
        serve = [self._sshd, "-D", "-f", str(self.config_file), "-E", str(self.log_file)]
        if not _can_mount():
            return serve
        shell = self.shell or shutil.which("bash") or "/bin/sh"
        accounts = {
            "passwd": f"root:x:0:0::{self.home}:{shell}\n{GUEST}:x:{GUEST_ID}:{GUEST_ID}::{self.home}:{shell}\n",
            "group": f"root:x:0:\n{GUEST}:x:{GUEST_ID}:\n",
        }
        for name in accounts:
            lines = Path("/etc", name).read_text().splitlines(keepends=True)
            accounts[name] += "".join(line for line in lines if line.split(":")[0] not in ("root", GUEST))
        accounts["shadow"] = f"root:*:19000::::::\n{GUEST}:*:19000::::::\n"
        accounts["sudoers"] = "Defaults !fqdn, !syslog, !pam_session, !lecture\nroot ALL=(ALL:ALL) ALL\n"
        accounts["sudoers"] += f"{GUEST} ALL=(ALL:ALL) NOPASSWD: ALL\n" if self.sudo else ""
        steps = ["{ [ -d /run/sshd ] || { mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd; }; }"]
        for name, content in accounts.items():
            (self.folder / name).write_text(content)
            (self.folder / name).chmod(0o440 if name in ("shadow", "sudoers") else 0o644)
            if Path("/etc", name).exists():
                steps.append(shlex.join(["mount", "-n", "--bind", str(self.folder / name), f"/etc/{name}"]))
        script = " && ".join([*steps, f"exec {shlex.join(serve)}"])
        return ["unshare", "-m", "--propagation", "private", "sh", "-c", script]

    def _wait_until_listening(self):
        deadline = time.monotonic() + 30
        while "Server listening" not in (log := self.log_file.read_text() if self.log_file.exists() else ""):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"sshd did not start: {log}")
            time.sleep(0.01)


def _made(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)
