"""The bot's side of a scenario: the real command line, and a rig for what takes buttons."""

import asyncio
import json
import subprocess
import sys

from bot.bus import jobs
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.plans.format.parse import parse
from bot.policy.commands.rules import load_rules
from tests.lab.image import ROOT
from tests.runs.rig import Rig

PLANBOT = [sys.executable, "-c", "from bot.cli.main import main; main()"]


def plan(*steps, check="true"):
    """Each step is the lines of its fences."""
    items = "".join(f"{number}. Step {number}.\n{step}\n" for number, step in enumerate(steps, 1))
    return f"# In the lab\n\n## Steps\n{items}\n## Verification\n- Look.\n{sh(check)}\n"


def fence(kind, body="", more=""):
    return "\n".join(filter(None, [f"```{kind} host=web1 {more}".strip(), body, "```"]))


def sh(command, more="", undo=""):
    return fence("sh", command, more) + (f"\n```sh undo\n{undo}\n```" if undo else "")


class PatientRig(Rig):
    async def settled(self, slug="plan"):
        while await self.do(jobs.waiting):  # a scenario has a deadline of its own
            await asyncio.sleep(0.2)
        return await super().settled(slug)

    async def begin(self, text):
        parsed = parse(text)
        await self.file(*parsed.steps, checks=parsed.checks)
        await self.start()

    async def read(self, command):
        """In the shell that planning has."""
        return await ReadOnlyShell(self.inventory, load_rules()).run("web1", command, seconds=60)

    async def vanish(self):
        """Stop working and hang up, as a bot does whose machine fails."""
        await self.shut_down()
        await self.inventory.close()


class Bench:
    def __init__(self, guest, folder):
        self.guest, self.folder = guest, folder
        folder.mkdir()

    def settings(self, rollback_seconds=15):
        hosts = {"hosts": {"web1": self.guest.config}, "groups": {"web": ["web1"]}}
        return hosts | {"limits": {"rollback_seconds": rollback_seconds}}

    def rig(self, **limits):
        return PatientRig(self.folder, **self.settings(**limits))

    async def run(self, text, exits=0, **limits):
        """What `planbot plans run` prints, on one line."""
        config, file, log = (self.folder / name for name in ("config.yaml", "plan.md", "output.txt"))
        folders = {"workspace": str(self.folder / "workspace"), "state_dir": str(self.folder / "state")}
        config.write_text(json.dumps(folders | self.settings(**limits)))
        file.write_text(text)
        words = [*PLANBOT, "plans", "run", file, "--yes", "--config", config]
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = await asyncio.create_subprocess_exec(*words, cwd=ROOT, **streams)
        try:
            assert await process.wait() == exits, log.read_text()
        finally:
            if process.returncode is None:
                process.kill()
        return " ".join(log.read_text().split())
