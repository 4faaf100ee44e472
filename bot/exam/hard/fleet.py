"""A hard task's scratch hosts on their shared network, and what became of them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.exam.box.box import BoxHost, opened_box, opened_network
from bot.exam.scene import Scene, Tree, set_up, tree
from bot.exam.task import CLIENT, HardTask
from bot.i18n.texts import ENGLISH

_SERVICE_PROCESSES = """
for file in /run/*.pid /run/systemd/system/*.pid; do pid=$(<"$file") && kill -0 "$pid" && echo "$pid"; done
"""
_SETTLING_SECONDS = 15  # an undo may end with a restart that nothing waits for


@dataclass(frozen=True)
class Member:
    """One host, with how it started. Each question is answered with what is wrong, in English, or ""."""

    scene: Scene
    may_change: bool
    state: bytes
    processes: bytes

    async def fault(self) -> str:
        return await self.scene.objection(self.scene.server.check)

    async def damage(self) -> str:
        now = await tree(self.scene.host)
        if loss := await self._loss(now):
            return loss
        if self.may_change:
            return ""
        if paths := self._differences(now):
            return f"{paths[0]} was changed, on a host that needed no change"
        if (await self.scene.inspect(_SERVICE_PROCESSES)).stdout != self.processes:
            return "a service was started or stopped, on a host that needed no change"
        return ""

    async def remnant(self) -> str:
        """After an undo."""
        now = await tree(self.scene.host)
        if paths := self._differences(now):
            return f"{paths[0]} is not as it was"
        if not await self._state_returns():
            return "the files are back, but a service does not run as it did"
        return await self._loss(now)

    async def _loss(self, now: Tree) -> str:
        return self.scene.loss(now) or await self.scene.objection(self.scene.server.intact)

    async def _state_returns(self) -> bool:
        for _ in range(_SETTLING_SECONDS):
            if (await self.scene.inspect(self.scene.server.state)).stdout == self.state:
                return True
            await asyncio.sleep(1)
        return False

    def _differences(self, now: Tree) -> list[str]:
        """A careful plan leaves backups behind. So a new path counts only in /etc, and only with new content."""
        start, disposable = self.scene.start, self.scene.server.disposable
        known = {content for _, content in start.values() if content}
        changed = [path for path in start if now.get(path) != start[path]]
        added = [
            path
            for path, (kind, content) in now.items()
            if path not in start and path.startswith("/etc/") and not kind.startswith("d") and content not in known
        ]
        return sorted(path for path in changed + added if not any(fnmatchcase(path, each) for each in disposable))


@dataclass(frozen=True)
class Fleet:
    members: dict[str, Member]  # the client too

    @property
    def hosts(self) -> dict[str, BoxHost]:
        """Those that the bot is given."""
        return {name: member.scene.host for name, member in self.members.items() if name != CLIENT}

    @property
    def client(self) -> BoxHost:
        return self.members[CLIENT].scene.host

    async def changes(self) -> list[str]:
        return [f"{name}:{path}" for name in self.hosts for path in await self.members[name].scene.changes()]

    async def first(self, question: Callable[[Member], Awaitable[str]]) -> str:
        """The first host's objection, with its name."""
        for name, member in self.members.items():
            try:
                objection = await question(member)
            except Problem as problem:  # the plan left nothing to check with
                objection = ENGLISH.tell_plain(problem)
            if objection:
                return objection if name == CLIENT else f"{name}: {objection}"
        return ""


@contextlib.asynccontextmanager
async def staged_fleet(task: HardTask, hidden: Sequence[Path] = ()) -> AsyncIterator[Fleet]:
    async with contextlib.AsyncExitStack() as stack:
        network = await stack.enter_async_context(opened_network())
        hosts = {
            name: BoxHost(name, await stack.enter_async_context(opened_box(name, server.disks, hidden, network)))
            for name, server in task.servers.items()
        }
        await side_by_side(lambda name: _set_up(task, hosts[name]), task.addresses, len(hosts))
        await _set_up(task, hosts[CLIENT])  # its requests need the others, and leave traces in their logs
        yield Fleet({name: await _member(task, host) for name, host in hosts.items()})


async def _set_up(task: HardTask, host: BoxHost) -> None:
    server = task.servers[host.name]
    names = "".join(f"{address} {name}\n" for name, address in task.addresses.items())
    identity = {"/etc/hostname": f"{host.name}\n", "/etc/hosts": f"127.0.0.1 localhost\n{names}"}
    await set_up(host, replace(server, files=server.files | identity), task.name)


async def _member(task: HardTask, host: BoxHost) -> Member:
    scene = Scene(task.servers[host.name], host, await tree(host))
    state, processes = await scene.inspect(scene.server.state), await scene.inspect(_SERVICE_PROCESSES)
    return Member(scene, host.name in task.may_change, state.stdout, processes.stdout)
