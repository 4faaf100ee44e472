"""What a file step makes of a file. A run and a rehearsal both come here."""

from collections.abc import Mapping

from bot.config.schema import Limits
from bot.domain.problem import Problem
from bot.hosts.host import Host
from bot.hosts.text import TextFile
from bot.plans.plan import Edit, Write
from bot.policy.secrets import Masker, fill_secrets


async def read(host: Host, path: str, limits: Limits) -> bytes | None:
    """None if there is no such file."""
    if await host.stat(path) is None:
        return None
    limit = limits.file_megabytes * 2**20
    if len(data := await host.read(path, limit=limit + 1)) > limit:
        raise Problem("runs.too_large", path=path, megabytes=limits.file_megabytes)
    return data


def apply(action: Write | Edit, data: bytes | None, masker: Masker, secrets: Mapping[str, str]) -> bytes:
    """The new content, in the file's own encoding and line endings."""
    if isinstance(action, Write):
        try:
            file = TextFile.decode(data or b"")
        except Problem:  # not text, so there is no style to keep
            file = TextFile.decode(b"")
        return file.encode(fill_secrets(masker.restore(action.content, file.text), secrets))
    if data is None:
        raise Problem("runs.no_file", path=action.path)
    file = TextFile.decode(data)
    old, new = (masker.restore(text, file.text) for text in (action.old, action.new))
    old = old if old in file.text else fill_secrets(old, secrets)
    return file.encode(_replace_lines(file.text, old, fill_secrets(new, secrets), action.path))


def _replace_lines(text: str, old: str, new: str, path: str) -> str:
    """Whole lines only: `port = 80` must not match in `port = 8080`."""
    padded, wanted = f"\n{text}" if text.endswith("\n") else f"\n{text}\n", f"\n{old}\n"
    start = padded.find(wanted)
    if start < 0:
        raise Problem("runs.no_match", path=path)
    if padded.find(wanted, start + 1) >= 0:
        raise Problem("runs.many_matches", path=path)
    result = (padded[:start] + (f"\n{new}\n" if new else "\n") + padded[start + len(wanted) :])[1:]
    return result if text.endswith("\n") else result.removesuffix("\n")
