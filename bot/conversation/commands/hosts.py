"""/hosts: which machines answer, how well each keeps planning read-only, and how they are grouped."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from bot.agent.consent import ask_about_key
from bot.bus import outbox
from bot.conversation.request import Request
from bot.domain.chat import File
from bot.domain.host_names import host_ranges
from bot.domain.problem import Phrase
from bot.hosts.host import UnknownHostKey
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.visits import FEW, States, folded, visit_each
from bot.store.schema import Tx

NAMES_ROOM = 80  # characters of a line


async def hosts(request: Request, pattern: str) -> None:
    texts, inventory = request.texts, request.services.inventory
    names, groups = _chosen(inventory, pattern), [] if pattern else list(request.services.config.groups)
    if many := len(names) > FEW:
        await request.database.do(outbox.status, request.address, texts("chat.hosts_checking", total=len(names)))
    states, file = await visit_each(names, inventory, request.services.shell), None
    lines = [f"- {texts.tell(_line(alike, states))}" for alike in folded(states)]
    if many:
        reachable = sum(isinstance(state, Level) for state in states.values())
        lines.insert(0, f"{texts('chat.hosts_reachable', number=reachable, total=len(names))}\n")
    if groups:
        lines.append(f"\n{texts('hosts.groups', total=len(groups))}\n")
        lines += [f"- {texts.tell(_group_line(name, inventory, NAMES_ROOM))}" for name in groups[:FEW]]
    if many or groups[FEW:]:
        every = [*(_line([name], states) for name in names), *(_group_line(name, inventory, None) for name in groups)]
        file = File("hosts.md", "".join(f"- {texts.tell_plain(line)}\n" for line in every))

    def work(tx: Tx) -> None:
        ending = "" if inventory.names else f"\n\n{texts('chat.no_hosts')}"
        outbox.say(tx, request.address, "\n".join(lines) + ending, file)
        for key in [state for state in states.values() if isinstance(state, UnknownHostKey)][:FEW]:
            ask_about_key(tx, request.address, texts, key, resume=False)

    await request.commit(work)


def _chosen(inventory: Inventory, pattern: str) -> list[str]:
    matching = [name for name in ("", *inventory.names) if fnmatchcase(name.lower(), pattern.lower() or "*")]
    return matching or [inventory.get(name).name for name in inventory.members(pattern) or [pattern]]


def _line(names: Sequence[str], states: States) -> Phrase:
    """The first host's state stands for all."""
    state = states[names[0]]
    told = Phrase("chat.host_level", level=state.phrase) if isinstance(state, Level) else state.phrase
    return Phrase("chat.host_line", name=host_ranges(names, NAMES_ROOM) or Phrase("chat.this_machine"), state=told)


def _group_line(name: str, inventory: Inventory, room: int | None) -> Phrase:
    return Phrase("chat.host_line", name=name, state=host_ranges(inventory.members(name), room))
