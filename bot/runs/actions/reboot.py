"""Rebooting a host. Only a new boot id shows that it has happened."""

import asyncio
import contextlib
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path, PurePosixPath

from bot.domain.problem import Phrase, Problem
from bot.hosts.host import Host
from bot.runs import detached
from bot.runs.actions.action import Action
from bot.runs.run import Entry, Progress

BOOT_ID = "/proc/sys/kernel/random/boot_id"
LONGEST_PAUSE_SECONDS = 5
ASKING_SECONDS = 10
_UUID = re.compile(rb"(?m)^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_REBOOT = """\
PATH=$PATH:/usr/sbin:/sbin
if order=$(command -v shutdown); then set -- "$order" -r now; else set -- reboot; fi
[ "$(id -u)" = 0 ] || set -- sudo -n "$@"
"$@"
"""


async def boot_id(host: Host) -> str:
    """A container shares it with the machine that it is on, so this refuses that one too."""
    outcome = await host.run(f"cat {BOOT_ID}", seconds=ASKING_SECONDS)
    if outcome.exit_code is None:
        raise Problem("runs.host_silent")
    if not (found := _UUID.search(outcome.stdout)):
        raise Problem("rollouts.no_boot_id", host=host.name)
    with contextlib.suppress(OSError):
        if found[0] in await asyncio.to_thread(Path(BOOT_ID).read_bytes):
            raise Problem("rollouts.reboots_the_bot")
    return found[0].decode()


class RebootHost(Action):
    async def prepared(self, entry: Entry) -> Entry:
        return replace(entry, boot=await boot_id(self.env.inventory.get(entry.task.host)))

    async def start(self, entry: Entry) -> Entry:
        with contextlib.suppress(Problem):  # the host may go down before it has answered
            await detached.start(self.env.inventory.get(entry.task.host), entry.folder, _REBOOT, {}, entry.task.seconds)
        entry = await self.follow(entry)
        return self.troubled(entry, Phrase("runs.did_not_start")) if entry.progress is Progress.WAITING else entry

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        """A reboot can't be called back, so a stop only ends the waiting."""
        host = self.env.inventory.get(entry.task.host)
        if await boot_id(host) != entry.boot:
            folder = shlex.quote(str(PurePosixPath(entry.folder).parent))  # the boot may have emptied its place
            await host.run(f"[ -d {folder} ] || mkdir -m 700 {folder}", seconds=ASKING_SECONDS)
            return replace(entry, progress=Progress.DONE, note="", cause="")
        seen = await detached.look(host, entry.folder)
        refused = seen.progress is Progress.FAILED and (seen.exit_code or 0) < 128  # and not ended by the shutdown
        if refused or seen.progress is Progress.WAITING:
            return self.sighted(entry, seen)
        return replace(entry, progress=Progress.RUNNING)

    async def follow(self, entry: Entry) -> Entry:
        deadline, pause = time.monotonic() + entry.task.seconds, 0.1
        while True:
            try:
                seen = await self.observe(entry)
            except Problem as problem:
                await self.env.inventory.get(entry.task.host).close()
                why = Phrase("rollouts.not_back", host=entry.task.host, reason=problem.phrase)
            else:
                if seen.progress is not Progress.RUNNING:
                    return seen
                why = Phrase("rollouts.not_rebooted", host=entry.task.host)
            if time.monotonic() > deadline:
                up = why.key == "rollouts.not_rebooted"
                return self.troubled(entry, why, Progress.TIMED_OUT if up else Progress.UNKNOWN)
            await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))
