"""Twenty commands over SSH: a planbot run, a plain ssh script and ansible-playbook, each on an open connection."""

import argparse
import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.fakes.sshd import Sshd
from tests.runs.rig import Rig, lines, sh

STEPS = 20


def install_ansible(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "ansible-core"], check=True, stdout=sys.stderr)
    return folder / "bin/ansible-playbook"


def ssh_options(server, folder):
    settings = {
        "IdentityFile": server.key_file,
        "UserKnownHostsFile": server.known_hosts,
        "Port": server.port,
        "User": server.user,
        "ControlMaster": "auto",
        "ControlPath": folder / "control",
        "ControlPersist": 120,
    }
    return ["-F", "/dev/null", *(f"-o{name}={value}" for name, value in settings.items())]


def timed(command, env=None):
    began = time.perf_counter()
    subprocess.run(
        command, check=True, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    return time.perf_counter() - began


def with_script(options, commands):
    return timed(["sh", "-ec", "\n".join(shlex.join(["ssh", *options, "127.0.0.1", each]) for each in commands)])


def with_ansible(playbook, options, commands, folder):
    """At its fastest: pipelining, no facts, no interpreter discovery."""
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"shell": command} for command in commands]}
    (folder / "play.yml").write_text(json.dumps([play]))
    settings = {
        "ANSIBLE_SSH_ARGS": shlex.join(options),
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
        "ANSIBLE_HOME": str(folder / "ansible"),
        "ANSIBLE_REMOTE_TEMP": str(folder / "remote"),
        "LC_ALL": "C.UTF-8",
    }
    return timed([playbook, "-i", "127.0.0.1,", folder / "play.yml"], {**os.environ, **settings})


async def with_planbot(rig, commands, slug):
    """From the approval to the receipt, with the journal and the checklist."""
    await rig.file(*(sh(command, "web1") for command in commands), slug=slug)
    ended, began = len(rig.inbox), time.perf_counter()
    await rig.start(slug)
    while len(rig.inbox) == ended:
        await asyncio.sleep(0.005)
    seconds = time.perf_counter() - began
    await rig.settled(slug)
    return seconds


async def measure(folder, server, playbook, rounds):
    log, options = server.home / "log", ssh_options(server, folder)
    commands = []
    times = {}
    try:
        async with Rig(folder, hosts={"web1": server.config}) as rig:
            ways = {
                "ssh script": lambda _: asyncio.to_thread(with_script, options, commands),
                "planbot": lambda number: with_planbot(rig, commands, f"plan-{number}"),
                "ansible-playbook": lambda _: asyncio.to_thread(with_ansible, playbook, options, commands, folder),
            }
            for number in range(rounds + 1):
                # New text each round, so that nothing is served from a cache.
                commands[:] = [f"echo {step} >> {log} # {number}" for step in range(STEPS)]
                for name, way in ways.items():
                    times.setdefault(name, []).append(await way(number))
                    assert lines(log) == [str(step) for step in range(STEPS)], f"{name} did not do the work"
                    log.unlink()
    finally:
        await asyncio.to_thread(subprocess.run, ["ssh", *options, "-O", "exit", "127.0.0.1"], capture_output=True)
    return {name: seconds[1:] for name, seconds in times.items()}  # the first round opens the connections


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ansible", type=Path, help="an ansible-playbook to use instead of installing one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Sshd(name) as server:
        playbook = arguments.ansible or install_ansible(Path(name, "venv"))
        times = asyncio.run(measure(Path(name), server, playbook, arguments.rounds))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, seconds in times.items():
        print(f"{name:18}{medians[name]:7.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")
    print(f"planbot / script  {medians['planbot'] / medians['ssh script']:7.2f}    (target: at most 2)")
    print(f"planbot / Ansible {medians['planbot'] / medians['ansible-playbook']:7.2f}    (target: at most 0.2)")


if __name__ == "__main__":
    main()
