"""What the read-only shell adds to a command, and what reading a huge log adds to memory.

Run as `python -m benchmarks.sandbox`. It needs Linux, an OpenSSH server program and room for the log in TMPDIR.
"""

import argparse
import asyncio
import os
import platform
import re
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from bot.config.schema import Config
from bot.hosts.files.reading import read_excerpt
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.policy.commands.rules import load_rules
from bot.policy.secrets import Masker
from tests.fakes.sshd import Sshd

COMMANDS = {"any command": "cat /proc/version", "with sockets": "getent hosts localhost"}
PLACES = {"local": "", "SSH": "web1"}


async def milliseconds(run):
    start = time.perf_counter()
    outcome = await run(seconds=30)
    assert outcome.ok, outcome.text
    return (time.perf_counter() - start) * 1000


async def cost(inventory, shell, rounds):
    print(f"| Median of {rounds} | Level | Bare, ms | Read-only, ms | Added, ms |\n|---|---|---|---|---|")
    for place, name in PLACES.items():
        level = await shell.level(name)
        for label, command in COMMANDS.items():
            runs = partial(inventory.get(name).run, command), partial(shell.run, name, command)
            # Taking turns spreads the machine's noise over both. The first pair warms up.
            pairs = [[await milliseconds(run) for run in runs] for _ in range(rounds + 1)][1:]
            bare, confined = map(statistics.median, zip(*pairs, strict=True))
            print(f"| {place}, {label} | {level} | {bare:.1f} | {confined:.1f} | {confined - bare:.1f} |")


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


async def memory(inventory, shell, log):
    print(f"\n| Reading {log.stat().st_size / 2**20:.0f} MB | Peak memory added, MB | Seconds |\n|---|---|---|")
    mask = Masker([], b"benchmark").mask
    for place, name in PLACES.items():
        excerpt = partial(read_excerpt, inventory.get(name), str(log), characters=12_000, mask=mask)
        ways = {
            "first excerpt": excerpt,
            "last excerpt": partial(excerpt, start_line=-100),
            "`cat` in the shell": partial(shell.run, name, f"cat {log}", seconds=900),
        }
        for label, read in ways.items():
            Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
            before, start = megabytes("VmRSS"), time.perf_counter()
            result = await read()
            added, seconds = megabytes("VmHWM") - before, time.perf_counter() - start
            assert "GET /shop" in result if isinstance(result, str) else result.total_bytes == log.stat().st_size
            print(f"| {place}, {label} | {max(added, 0):.1f} | {seconds:.1f} |")


def write_log(path, size):
    block = b"2026-01-01T00:00:00Z INFO GET /shop/items?page=7 200 12ms ......\n"[-64:] * 2**14
    with path.open("wb") as file:
        for _ in range(size):
            file.write(block)
    return path


async def main(rounds, log_megabytes):
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    with tempfile.TemporaryDirectory() as folder, Sshd(folder) as server:
        state = Path(folder, "state")
        state.mkdir()
        settings = {"workspace": Path(folder, "workspace"), "state_dir": state, "hosts": {"web1": server.config}}
        inventory = Inventory(Config.model_validate(settings))
        shell = ReadOnlyShell(inventory, load_rules())
        try:
            await cost(inventory, shell, rounds)
            await memory(inventory, shell, write_log(Path(folder, "app.log"), log_megabytes))
        finally:
            await inventory.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--log-megabytes", type=int, default=1024)
    asyncio.run(main(**vars(parser.parse_args())))
