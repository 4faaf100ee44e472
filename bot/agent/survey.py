"""A host's basic facts, gathered by code so that the model needn't guess or spend rounds on them."""

import asyncio
import contextlib
import re
import time

from bot.domain.package_data import data_script
from bot.domain.problem import Problem
from bot.domain.transcript import Role
from bot.hosts.inventory.inventory import Inventory
from bot.store.transcripts import Transcript

FRESH_SECONDS = 600
WAIT_SECONDS = 4
MOST_HOSTS = 5


class Survey:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._known: dict[str, tuple[float, str]] = {}

    async def of_hosts(self, transcript: Transcript, *, look: bool) -> dict[str, str]:
        """Every host by name, "" being this machine, with facts on those that the person has mentioned."""
        wanted = (self.mentioned(transcript)[:MOST_HOSTS] or [""]) if look else []
        facts = await asyncio.gather(*map(self._facts, wanted))
        return dict.fromkeys(("", *self._inventory.names), "") | dict(zip(wanted, facts, strict=True))

    def mentioned(self, transcript: Transcript) -> list[str]:
        said = " ".join(message.text[:2000] for message in transcript.messages if message.role is Role.USER)
        return [name for name in self._inventory.names if re.search(rf"(?<!\w){re.escape(name)}", said, re.IGNORECASE)]

    async def _facts(self, name: str) -> str:
        if name not in self._known or time.monotonic() - self._known[name][0] > FRESH_SECONDS:
            script, facts = data_script("agent/survey.sh"), ""
            with contextlib.suppress(Problem, TimeoutError):  # the first real call will say what is wrong
                async with asyncio.timeout(WAIT_SECONDS):
                    outcome = await self._inventory.get(name).run(script, seconds=WAIT_SECONDS)
                facts = " ".join(outcome.stdout.decode(errors="replace").split())[:500]
            self._known[name] = time.monotonic(), facts
        return self._known[name][1]
