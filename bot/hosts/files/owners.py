"""From the names of a user and a group to the numbers that a host knows them by."""

import re
import shlex
from contextlib import suppress

from bot.domain.problem import Problem
from bot.hosts.host import Host, NoShell


async def owner_ids(host: Host, owner: str) -> dict[str, int]:
    """The `uid` and `gid`, as far as `user`, `user:group` or `:group` names them."""
    user, _, group = owner.partition(":")
    parts = ("uid", "passwd", user), ("gid", "group", group)
    return {field: await _number(host, table, name) for field, table, name in parts if name}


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
