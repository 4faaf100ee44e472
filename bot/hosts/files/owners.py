"""From the names of a user and a group to the numbers that a host knows them by."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace

from bot.domain.problem import Problem
from bot.hosts.files.disk import Access
from bot.hosts.host import Host, NoShell


async def wanted_access(host: Host, usual: Access, mode: int | None, owner: str | None) -> Access:
    """`usual`, but for the mode and for what `user`, `user:group` or `:group` names."""
    user, _, group = (owner or "").partition(":")
    parts = ("uid", "passwd", user), ("gid", "group", group)
    like = replace(usual, **{field: await _number(host, table, name) for field, table, name in parts if name})
    if like != usual and like.mode > 0:
        like = replace(like, mode=like.mode & ~0o6000)  # as with chown, setuid doesn't pass to a new owner
    return like if mode is None else replace(like, mode=mode)


async def _number(host: Host, table: str, name: str) -> int:
    if re.fullmatch(r"[0-9]{1,10}", name) and int(name) < 2**32 - 1:
        return int(name)
    rows = b""
    if not name.startswith("-"):  # getent also knows a directory service's accounts
        with suppress(NoShell):
            rows = (await host.run(shlex.join(["getent", table, name]), seconds=30)).stdout
    if not rows and await host.stat(f"/etc/{table}"):
        rows = await host.read(f"/etc/{table}", limit=1 << 22)
    if found := re.search(rf"^{re.escape(name)}:[^:\n]*:(\d+):", rows.decode(errors="replace"), re.MULTILINE):
        return int(found[1])
    raise Problem("hosts.unknown_owner", name=name)
