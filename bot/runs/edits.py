"""What a file step makes of a file. A run and a rehearsal both come here."""

from collections.abc import Mapping

from bot.config.schema import Limits
from bot.domain.problem import Problem
from bot.hosts.files.text import TextFile
from bot.hosts.host import Host
from bot.plans.format.plan import Edit, Plan, Write
from bot.policy.secrets import Masker, fill_secrets


async def read(host: Host, path: str, limits: Limits) -> bytes | None:
    """None if there is no such file."""
    if await host.stat(path) is None:
        return None
    limit = limits.file_megabytes * 2**20
    if len(data := await host.read(path, limit=limit + 1)) > limit:
        raise Problem("runs.too_large", path=path, megabytes=limits.file_megabytes)
    return data


def apply(plan: Plan, number: int, data: bytes | None, masker: Masker, secrets: Mapping[str, str]) -> bytes:
    """What step `number` makes of `data`, in the file's own encoding and line endings."""
    step = plan.steps[number - 1]
    action = step.action
    assert isinstance(action, Write | Edit)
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
    new = fill_secrets(new, secrets)
    if any(each.host == step.host and not isinstance(each.action, Write | Edit) for each in plan.steps[: number - 1]):
        old, new = _as_whole_lines(file.text, old, new)
    return file.encode(_replace_lines(file.text, old, new, action.path))


def _as_whole_lines(text: str, old: str, new: str) -> tuple[str, str]:
    """An edit of a file that an earlier command makes could not be widened when the plan was filed, so it is now.

    It must not cut into a word, or land in a comment.
    """
    start, end = text.find(old), text.find(old) + len(old)
    if text.count(old) != 1:
        return old, new
    before, after = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
    cuts_a_word = ((before[-1:] + old[:1]).isalnum() and before) or ((old[-1:] + after[:1]).isalnum() and after)
    if cuts_a_word or before.lstrip().startswith(("#", ";", "//")):
        return old, new
    return before + old + after, before + new + after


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
