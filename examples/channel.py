"""A channel made of two folders: a `.txt` file moved into `in/` is a message, and replies appear in `out/`.

    python examples/channel.py config.yaml FOLDER

Messages count as the terminal user's, who is an owner. So only the bot's own account may have access to the folder.
"""

import asyncio
import getpass
import sys
import time
from pathlib import Path

from bot.app import App
from bot.config.load import load_config
from bot.domain.chat import TERMINAL, Address, Inbound, Sender


class FolderChannel:
    route = "folder"

    def __init__(self, folder: Path):
        self.folder, self.inbox, self.outbox = folder, folder / "in", folder / "out"

    async def open(self):
        for folder in (self.folder, self.inbox, self.outbox):
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)

    async def listen(self, reception):
        while True:
            for file in sorted(self.inbox.glob("*.txt")):
                await reception.receive([self._message(file)])
                file.unlink()  # only once it is stored; after a crash, its id marks it as a repeat
            await reception.heard(self.route)
            await asyncio.sleep(0.1)

    def _message(self, file):
        written, text = file.stat(), file.read_text("utf-8-sig", errors="replace").strip()
        address, sender = Address(self.route, "main"), Sender(TERMINAL, getpass.getuser())
        content = {"tap": text.removeprefix("tap ")} if text.startswith("tap ") else {"text": text}
        return Inbound(f"{file.name}:{written.st_mtime_ns}", address, sender, written.st_mtime, **content)

    def split(self, message):
        return [message]

    async def send(self, part):
        return await self.edit(f"{time.time_ns()}.md", part)

    async def edit(self, ref, part):
        buttons = [f"{button.label}: tap {button.data}" for button in part.buttons]
        self._write(ref, part, buttons)
        return ref

    async def remove_buttons(self, ref, part):
        self._write(ref, part, [])

    def _write(self, ref, part, buttons):
        attached = [part.file.text] if part.file else []
        (self.outbox / ref).write_text("\n\n".join([part.text, *attached, *buttons]) + "\n", "utf-8")

    async def ready(self, address):
        """A folder has no rate limit."""

    async def working(self, address, draft=""):
        """Nor a typing sign."""

    async def rest(self, address):
        """So there is none to take down."""

    async def download(self, attachment):
        raise FileNotFoundError("This channel's messages have no attachments.")

    async def close(self):
        """Nothing is held open."""


if __name__ == "__main__":
    config, folder = map(Path, sys.argv[1:])
    asyncio.run(App(load_config(config), [FolderChannel(folder)]).serve(asyncio.Event()))
