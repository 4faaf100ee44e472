"""Streaming a file from one host to another. It is observed and taken back like any other file step."""

from bot.runs.actions.file import ChangeFile
from bot.runs.run import Entry


class CopyFile(ChangeFile):
    async def start(self, entry: Entry) -> Entry:
        raise NotImplementedError
