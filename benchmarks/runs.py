"""Twenty command and file steps on many loopback hosts at once: planbot, an ssh script, pyinfra and Ansible.

Each starts with no connection open, and its hosts don't wait for each other. planbot is timed from the approval to
the receipt, and the others from the start of their program to its end.
"""

import argparse
import asyncio
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from bot.plans.format.plan import Command, Edit, Step, Write
from tests.fakes.sshd import Sshd
from tests.runs.rig import Rig

TARGETS = {"ssh": 2, "pyinfra": 0.5, "ansible": 0.1}  # planbot's time as a share of theirs, at most
SETTINGS = "".join(f"option_{number} = off\n" for number in range(40))


def work(folder):
    """Twelve commands, four new files and four edits. `folder` is each contender's way to name a host's own."""
    for number in range(4):
        yield Command(f"echo {number} >> {folder}/log")
        yield Write(f"{folder}/site-{number}.conf", f"site = {number}\n{SETTINGS}")
        yield Command(f"mkdir {folder}/release-{number}")
        yield Edit(f"{folder}/app.conf", f"option_{number} = off", f"option_{number} = on")
        yield Command(f"grep -c '= on' {folder}/app.conf >> {folder}/log")


def is_done(folder):
    files = {path.name: path.read_text() if path.is_file() else None for path in folder.iterdir()}
    wanted = {"app.conf": SETTINGS.replace("off", "on", 4), "log": "".join(f"{n}\n{n + 1}\n" for n in range(4))}
    for number in range(4):
        wanted |= {f"site-{number}.conf": f"site = {number}\n{SETTINGS}", f"release-{number}": None}
    return files == wanted


class Contest:
    def __init__(self, folder, server, count, peers):
        self.folder, self.server, self.peers = folder, server, peers
        self.hosts = {f"web{number}": server.home / f"web{number}" for number in range(1, count + 1)}
        self.ssh_config = folder / "ssh_config"
        self.ssh_config.write_text(
            f"Host *\nHostName {server.address}\nPort {server.port}\nUser {server.user}\n"
            f"IdentityFile {server.key_file}\nUserKnownHostsFile {server.known_hosts}\n"
            "KexAlgorithms curve25519-sha256\n"  # OpenSSH's default costs it much more than planbot's
            f"ControlMaster auto\nControlPath {folder}/control-%n\nControlPersist 600\n"
        )

    def round(self, contender):
        for folder in self.hosts.values():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            (folder / "app.conf").write_text(SETTINGS)
        try:
            seconds = getattr(self, contender)()
        finally:
            for control in self.folder.glob("control-*"):
                subprocess.run(["ssh", "-F", "none", "-S", control, "-O", "exit", "any"], capture_output=True)
        if undone := [name for name, folder in self.hosts.items() if not is_done(folder)]:
            sys.exit(f"{contender} did not do the work on {', '.join(undone)}")
        return seconds

    def planbot(self):
        return asyncio.run(self._rollout(Path(tempfile.mkdtemp(dir=self.folder))))

    async def _rollout(self, state):
        """With the drift check, the journal, the copies for undo and the progress message."""
        hosts = {name: {**self.server.config, "vars": {"dir": str(folder)}} for name, folder in self.hosts.items()}
        first, *rest = (Step("Do it.", "web", action) for action in work("{{host:dir}}"))
        async with Rig(state, hosts=hosts, groups={"web": list(hosts)}) as rig:
            await rig.file(replace(first, waves="all"), *rest)
            await rig.inventory.close()
            began = time.perf_counter()
            await rig.start()
            async with asyncio.timeout(600):
                while not (rig.inbox or rig.failures):
                    await asyncio.sleep(0.02)
            seconds = time.perf_counter() - began
            if (await rig.settled()).state != "done":
                sys.exit(rig.said)
        return seconds

    def ssh(self):
        """One background job a host, and one call a step over a shared connection."""

        def call(name, action):
            match action:
                case Write(path, content):
                    command = f"printf %s {shlex.quote(content)} > {path}"
                case Edit(path, old, new):
                    command = f"sed -i 's/^{old}$/{new}/' {path}"
                case Command(command):
                    pass
            return shlex.join(["ssh", "-nF", str(self.ssh_config), name, command])

        jobs = [" && ".join(call(name, action) for action in work(folder)) for name, folder in self.hosts.items()]
        return self._timed(["sh", self._file("script.sh", " &\n".join([*jobs, "wait"]))])

    def pyinfra(self):
        """With no pass that looks for changes first."""

        def operation(action):
            match action:
                case Write(path, content):
                    return f"files.put(src=StringIO({content!r}), dest=f{path!r}, create_remote_dir=False, force=True)"
                case Edit(path, old, new):
                    return f"files.replace(path=f{path!r}, text={f'^{old}$'!r}, replace={new!r})"
                case Command(command):
                    return f"server.shell(commands=f{command!r})"

        imports = [
            "from io import StringIO",
            "from pyinfra import host",
            "from pyinfra.operations import files, server",
        ]
        deploy = self._file("deploy.py", "\n".join([*imports, *map(operation, work("{host.data.dir}"))]))
        server = self.server
        login = {"ssh_hostname": server.address, "ssh_port": server.port, "ssh_user": server.user}
        login |= {"ssh_key": str(server.key_file), "ssh_known_hosts_file": str(server.known_hosts)}
        login |= {"ssh_config_file": str(self._file("empty", "")), "ssh_allow_agent": False, "ssh_look_for_keys": False}
        hosts = [(name, {**login, "dir": str(folder)}) for name, folder in self.hosts.items()]
        options = ["--yes", "--no-wait", "--parallel", str(len(hosts))]
        return self._timed([self.peers / "bin/pyinfra", *options, self._file("inventory.py", f"web = {hosts}"), deploy])

    def ansible(self):
        """With pipelining, a fork for each host, no facts and no search for an interpreter."""

        def task(action):
            match action:
                case Write(path, content):
                    return {"copy": {"dest": path, "content": content}}
                case Edit(path, old, new):
                    return {"lineinfile": {"path": path, "regexp": f"^{old}$", "line": new}}
                case Command(command):
                    return {"shell": command}

        play = {"hosts": "all", "gather_facts": False, "strategy": "free", "tasks": list(map(task, work("{{ dir }}")))}
        inventory = self._file("hosts.ini", "\n".join(f"{name} dir={folder}" for name, folder in self.hosts.items()))
        settings = {
            "ANSIBLE_SSH_ARGS": f"-F {self.ssh_config}",
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_FORKS": str(len(self.hosts)),
            "ANSIBLE_TIMEOUT": "120",
            "ANSIBLE_PYTHON_INTERPRETER": str(self.peers / "bin/python"),
            "ANSIBLE_HOME": str(self.folder / "ansible"),
            "ANSIBLE_REMOTE_TEMP": str(self.folder / "remote"),
        }
        playbook = self._file("play.yml", json.dumps([play]))
        return self._timed([self.peers / "bin/ansible-playbook", "-i", inventory, playbook], settings)

    def _file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def _timed(self, command, settings=()):
        env = {**os.environ, "LC_ALL": "C.UTF-8", **dict(settings)}
        with (self.folder / "said").open("w+") as said:
            began = time.perf_counter()
            done = subprocess.run(command, env=env, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
            seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit((self.folder / "said").read_text()[-3000:])
        return seconds


def install_peers(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "ansible-core", "pyinfra"], check=True, stdout=sys.stderr)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", nargs="*", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--peers", type=Path, help="a venv with ansible-core and pyinfra, instead of installing them")
    arguments = parser.parse_args()
    if min(arguments.hosts, arguments.rounds) < 1:
        parser.error("--hosts and --rounds must be at least 1")
    times = {name: [] for name in ("planbot", *arguments.against)}
    with tempfile.TemporaryDirectory() as name, Sshd(name, extra_config=f"MaxStartups {2 * arguments.hosts}") as server:
        peers = arguments.peers and arguments.peers.resolve()
        if not peers and times.keys() & {"pyinfra", "ansible"}:
            peers = install_peers(Path(name, "venv"))
        contest = Contest(Path(name), server, arguments.hosts, peers)
        for _ in range(arguments.rounds):
            for contender, seconds in times.items():
                seconds.append(contest.round(contender))
                print(f"{contender}: {seconds[-1]:.2f} s", file=sys.stderr)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print(f"20 steps on {arguments.hosts} hosts: the median of {arguments.rounds} rounds, and their range")
    for name, seconds in times.items():
        share = f"  planbot takes {medians['planbot'] / medians[name]:.3f} of it (target: at most {TARGETS.get(name)})"
        print(f"{name:8}{medians[name]:8.2f} s  ({min(seconds):.2f} to {max(seconds):.2f}){share * (name in TARGETS)}")


if __name__ == "__main__":
    main()
