"""/hosts: which machines answer, and how well each keeps planning read-only."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bot.agent.consent import ask_about_key
from bot.bus import outbox
from bot.conversation.request import Request
from bot.domain.chat import File
from bot.domain.problem import Phrase, Problem
from bot.hosts.host import UnknownHostKey
from bot.hosts.sandbox.probe import Level
from bot.store.schema import Tx

AT_ONCE = 2  # a handshake is mostly Python, and a jump host drops logins past its tenth
PATIENCE = 0.25  # seconds; then one more starts anyway, so that silent hosts don't queue up
FEW = 8  # a phone's screen: hosts with a line each, names on a line, or questions about keys

States = dict[str, Level | Problem]


async def hosts(request: Request, pattern: str) -> None:
    texts, inventory = request.texts, request.services.inventory
    names = [name for name in ("", *inventory.names) if fnmatchcase(name.lower(), pattern.lower() or "*")]
    names = names or [inventory.get(pattern).name]
    if many := len(names) > FEW:
        await request.database.do(outbox.status, request.address, texts("chat.hosts_checking", total=len(names)))
    states, file = await _visit(request, names), None
    if many:
        file = File("hosts.md", "".join(f"- {texts.tell_plain(_line([name], states))}\n" for name in names))
    lines = [f"- {texts.tell(_line(group, states))}" for group in (_alike(states) if many else zip(names))]
    if many:
        reachable = sum(isinstance(state, Level) for state in states.values())
        lines.insert(0, f"{texts('chat.hosts_reachable', number=reachable, total=len(names))}\n")

    def work(tx: Tx) -> None:
        ending = "" if inventory.names else f"\n\n{texts('chat.no_hosts')}"
        outbox.say(tx, request.address, "\n".join(lines) + ending, file)
        for key in [state for state in states.values() if isinstance(state, UnknownHostKey)][:FEW]:
            ask_about_key(tx, request.address, texts, key, resume=False)

    await request.commit(work)


async def _visit(request: Request, names: list[str]) -> States:
    async def state(name: str) -> Level | Problem:
        try:
            async with request.services.inventory.visit(name) as host:
                return await request.services.shell.level(host)
        except Problem as problem:
            return problem

    async def work_through() -> None:
        for name in waiting:
            tasks[name] = group.create_task(state(name))
            await asyncio.wait([tasks[name]], timeout=PATIENCE)

    tasks: dict[str, asyncio.Task[Level | Problem]] = {}
    waiting = iter(names)
    async with asyncio.TaskGroup() as group:
        for _ in range(AT_ONCE):
            group.create_task(work_through())
    return {name: task.result() for name, task in tasks.items()}


def _alike(states: States) -> list[list[str]]:
    """Hosts with the same state together, troubles first."""
    groups: dict[object, list[str]] = {}
    for name, state in sorted(states.items(), key=lambda each: isinstance(each[1], Level)):
        kind = state if isinstance(state, Level) else (state.phrase.key, state.phrase.values.get("reason"))
        groups.setdefault((kind, bool(name)), []).append(name)
    return list(groups.values())


def _line(names: Sequence[str], states: States) -> Phrase:
    """The first host's state stands for all."""
    state, shown = states[names[0]], ", ".join(names[:FEW]) + (f" +{len(names) - FEW}" if names[FEW:] else "")
    told = Phrase("chat.host_level", level=state.phrase) if isinstance(state, Level) else state.phrase
    return Phrase("chat.host_line", name=shown or Phrase("chat.this_machine"), state=told)
