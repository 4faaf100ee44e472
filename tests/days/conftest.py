import os
import re
from pathlib import Path

import pytest

from bot.bus import delivery
from tests.fakes.sshd import Sshd


@pytest.fixture
def web1(tmp_path):
    with Sshd(tmp_path / "ssh") as server:
        (server.home / "shop.ini").write_text("name = shop\nport = 8080\nworkers = 2\n")
        (server.home / "error.log").write_text("bind() to 0.0.0.0:8080 failed (98: Address already in use)\n")
        yield server


class Transcript:
    """Each message as it stands at the day's end, with all the buttons that it has had."""

    def __init__(self, home, chats):
        self._home, self._chats, self._seen, self._parts = home, chats, set(), []

    def did(self, who, what):
        """Call it once the bot has come to rest."""
        self._parts.append(f"{who}> {what}")
        for place, messages in self._chats().items():
            self._parts += [(place, each) for each in messages if id(each) not in self._seen]
            self._seen |= set(map(id, messages))

    def matches(self, name, *files):
        """With REWRITE_DAYS=1 the file is written anew. Read the difference as its user would."""
        text = "\n\n".join(part if isinstance(part, str) else self._shown(*part) for part in [*self._parts, *files])
        text = text.rstrip() + "\n"
        text = re.sub(
            r"\d+\. \d+\. \d{4}|\w{3} \d+, \d{4}|\d{4}-\d\d-\d\d", "DATE", text.replace(str(self._home), "/srv")
        )
        text, file = re.sub(r"\b\d+:\d\d(:\d\d)?\b", "TIME", text), Path(__file__).with_name(name)
        text = re.sub(r"(lasted|after) \d+ min\.", r"\1 N min.", text)
        if os.environ.get("REWRITE_DAYS"):
            file.write_text(text)
        assert text == file.read_text()

    def _shown(self, place, message):
        labels = getattr(message, "data", None) or getattr(message, "ever_offered", ())
        lines = [*message.text.splitlines(), *([f"<{message.file[0]}>"] if message.file else [])]
        lines += [" ".join(f"[{label}]" for label in labels)] if labels else []
        head = f"--- {place}{', quiet' if getattr(message, 'silent', False) else ''}"
        return "\n".join(f"    {line}".rstrip() for line in [head, *lines])


@pytest.fixture
def transcript(web1, monkeypatch):
    monkeypatch.setattr(delivery, "MOST_MERGED", 0)  # which status lines wait together is a matter of timing
    return lambda chats: Transcript(web1.home, chats)
