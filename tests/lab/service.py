"""planbot itself in the guest, under the shipped unit, between a fake Telegram and a scripted model out here."""

import asyncio
import compileall
import io
import json
import py_compile
import shutil
import tarfile
import tomllib
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from tests.fakes.model import FakeModel, Reply
from tests.fakes.rig import Rig, plan
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until
from tests.lab.image import ROOT

SITE = "/opt/planbot/lib/python3.11/site-packages"
HOME = "/var/lib/planbot"
LOOKS = ["echo I am $(id -un)", "touch /tmp/while-planning"]
STEPS = [
    {"text": "Outlast a restart.", "command": "echo x >>/tmp/began; until [ -e /tmp/go ]; do sleep 1; done"},
    {"text": "Go on.", "command": "echo x >>/tmp/went-on"},
]


async def service(guest, bench):
    """planbot under examples/planbot.service plans read-only, and a local step outlasts `systemctl restart`."""
    await guest.root(f"rm -r {SITE}/bot; tar -xoC {SITE}", _source(bench.folder))
    await guest.root("cat >/etc/systemd/system/planbot.service", (ROOT / "examples/planbot.service").read_bytes())
    async with FakeTelegram() as telegram, FakeModel() as model, _forwarded(guest, telegram.url, model.url):
        chat = Rig(bench.folder, telegram, model)
        config = json.dumps({"telegram": telegram.config(), "model": model.config()})
        await guest.root(f"runuser -u planbot -- sh -c 'umask 077; cat >{HOME}/config.yaml'", config.encode())
        await guest.root("systemctl daemon-reload; systemctl start planbot")

        async def offered(label):
            await until(lambda: any(label in each.buttons for each in chat.chat()), 240, lambda: chat.chat().text)
            return chat.chat().offering(label)

        looks = Reply(calls=[("run_command", {"command": command}) for command in LOOKS])
        chat.replies[:] = [looks, plan("outlast", *STEPS)]
        telegram.say("/plan outlast a restart")
        card = await offered("Run now")
        assert "I am planbot" in chat.model_saw("tool"), chat.model_saw("tool")
        await guest.root("test ! -e /tmp/while-planning")

        telegram.tap(card, "Run now")
        await guest.until("test -e /tmp/began")
        await guest.root("systemctl restart planbot")
        report = await offered("Continue")
        await guest.root("touch /tmp/go")
        telegram.tap(report, "Continue")
        await until(lambda: "is done" in chat.chat().text, 120, lambda: chat.chat().text)
        assert await guest.root("cat /tmp/began /tmp/went-on") == "x\nx"
        assert await guest.root("systemctl stop planbot; systemctl show planbot --value -p Result") == "success"


def _source(folder):
    """This checkout's package as a tar file, compiled out here, where that is quick."""
    shutil.copytree(ROOT / "bot", folder / "bot", ignore=shutil.ignore_patterns("__pycache__"))
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(folder / "bot", ddir=f"{SITE}/bot", quiet=1, invalidation_mode=unchecked)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for source, name in {folder / "bot": "bot", **wheel["force-include"]}.items():
            archive.add(ROOT / source, name, filter=lambda member: member.replace(mode=0o755, deep=False))
    return packed.getvalue()


@asynccontextmanager
async def _forwarded(guest, *urls):
    """The guest finds these loopback servers at the same addresses."""
    forwards = [f"-R{urlsplit(url).netloc}:{urlsplit(url).netloc}" for url in urls]
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    tunnel = await asyncio.create_subprocess_exec(*guest.ssh(*forwards), "echo open; cat", **pipes)
    try:
        assert await tunnel.stdout.readline() == b"open\n"
        yield
    finally:
        if tunnel.returncode is None:
            tunnel.kill()
        await tunnel.wait()
