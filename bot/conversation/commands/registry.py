"""Finding the command in a message."""

import difflib
import re

from bot.conversation.commands import changes, memory, modes, own, plans, sessions, settings, status
from bot.conversation.commands.command import Command
from bot.conversation.request import Request
from bot.domain.chat import TERMINAL, Inbound
from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.i18n.texts import Texts
from bot.plans.folder import PlanFolder

ESSENTIALS = (
    "plan",
    "plans",
    "show",
    "execute",
    "stop",
    "undo",
    "act",
    "ask",
    "new",
    "status",
    "hosts",
    "language",
    "help",
)

# A path such as /etc/nginx is not a command.
_SLASHED = re.compile(r"\s*/([^\W_][\w-]*)(?:\s+(.*))?", re.DOTALL)
_BARE = re.compile(r"\s*([a-zA-Z]+)(?:\s+(.*))?", re.DOTALL)


async def _help(request: Request, argument: str) -> None:
    texts = request.texts
    names = list(COMMANDS) if argument else ESSENTIALS
    lines = [f"{texts.slash}{name}: {texts(f'commands.{name}')}" for name in names]
    if argument:
        lines += [f"{texts.slash}{escape(name)}" for name in await own.names(request)]
        lines += [texts("commands.theme")] if request.address.platform == TERMINAL else []
    await request.reply("\n".join(lines) + f"\n\n{texts('chat.help_shell' if argument else 'chat.help_more')}")


async def _start(request: Request, _argument: str) -> None:
    await request.reply(request.texts("chat.welcome"))


_GROUPS = (plans, modes, changes, sessions, memory, settings, status)
COMMANDS = {command.name: command for group in _GROUPS for command in group.COMMANDS} | {
    "help": Command("help", _help, "word"),
    "start": Command("start", _start, "word"),
}


def menu() -> dict[str, list[tuple[str, str]]]:
    """The commands that a platform lists, in each shipped language."""
    return {code: [(name, Texts(code).plain(f"commands.{name}")) for name in ESSENTIALS] for code in shipped()}


def spoken(inbound: Inbound, folder: PlanFolder) -> tuple[Command | None, str]:
    """The built-in command in a message, with its argument."""
    if inbound.tap:
        return None, ""
    if inbound.mention and not (inbound.text or inbound.attachments or inbound.quoted):
        return COMMANDS["help"], ""
    if inbound.text.startswith("!") and inbound.text[1:].strip(" !?"):
        return own.SHELL, inbound.text[1:].strip()
    slashed = _SLASHED.fullmatch(inbound.text)
    found = slashed or (_BARE.fullmatch(inbound.text) if inbound.mention else None)
    command = COMMANDS.get(found[1].lower()) if found else None
    argument = (found[2] or "").strip() if found else ""
    return (command, argument) if command and (slashed or _fits(command, argument, folder)) else (None, "")


def _fits(command: Command, argument: str, folder: PlanFolder) -> bool:
    """After a mention, "stop" is a command but "stop nginx on web1" is a request."""
    if not argument or command.takes == "text":
        return True
    if command.takes == "slug":
        return folder.resolve(argument.split()[0]) is not None
    return command.takes == "word" and len(argument.split()) == 1


async def obey(request: Request, inbound: Inbound) -> bool:
    """Returns whether the message was a command."""
    command, argument = spoken(inbound, request.chat.folder)
    if command is None:
        return await _obey_own(request, inbound.text)
    if command.owner_only:
        request.rights.require_owner(request.actor, command.name)
    if command.firsthand and not request.firsthand:
        await request.reply(request.texts("chat.type_it"))
    else:
        await command.run(request, argument)
    return True


async def _obey_own(request: Request, text: str) -> bool:
    if not (found := _SLASHED.fullmatch(text)):
        return False
    name = found[1].lower()
    if await own.obey(request, name, (found[2] or "").strip()):
        return True
    nearest = difflib.get_close_matches(name, [*COMMANDS, *await own.names(request)], 1, 0.7)
    if found[2] and not nearest:  # "/var is full"
        return False
    raise Problem("chat.nearest_command", name=nearest[0]) if nearest else Problem("chat.unknown_command")
