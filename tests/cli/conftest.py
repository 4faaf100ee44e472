import asyncio
import json
import os
import sys
from dataclasses import dataclass

import pytest

from tests.fakes.model import FakeModel
from tests.fakes.waiting import free_port


@dataclass
class Ended:
    code: int
    out: str


class Shell:
    """Runs the real command in a home of its own, with no key and no Ollama to find."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "workspace"
        self.command = [sys.executable, "-c", "from bot.cli.main import main; main(prog_name='planbot')"]
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "LANG": "C.UTF-8",
            "OLLAMA_HOST": f"127.0.0.1:{free_port()}",
        }
        self.workspace.mkdir()
        self.started = []

    def configure(self, **settings):
        (file := self.folder / "config.yaml").write_text(json.dumps(settings))
        file.chmod(0o600)

    async def start(self, *arguments, **streams):
        pipes = {
            "stdin": asyncio.subprocess.PIPE,
            "stdout": asyncio.subprocess.PIPE,
            "stderr": asyncio.subprocess.STDOUT,
        }
        place = {"cwd": self.folder, "env": self.environment, "start_new_session": True}
        self.started.append(await asyncio.create_subprocess_exec(*self.command, *arguments, **place, **pipes | streams))
        return self.started[-1]

    async def __call__(self, *arguments, typed=""):
        return await self.finish(await self.start(*arguments), typed)

    async def finish(self, process, typed=""):
        out = (await process.communicate(typed.encode() if process.stdin else None))[0].decode()
        assert "Traceback" not in out, out
        return Ended(process.returncode, out)


@pytest.fixture
async def planbot(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.fixture
async def model():
    async with FakeModel() as model:
        yield model
