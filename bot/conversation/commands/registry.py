"""Every built-in command, and finding one in a message. A command's help is the catalog entry `commands.<name>`."""

import difflib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from bot.conversation.commands import (
    adding,
    changes,
    history,
    hosts,
    incidents,
    modes,
    own,
    plans,
    runbooks,
    sessions,
    settings,
    status,
)
from bot.conversation.request import Request
from bot.domain.chat import TERMINAL, Inbound
from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.i18n.texts import Texts
from bot.plans.folder import PlanFolder

# A path such as /etc/nginx is not a command.
_SLASHED = re.compile(r"\s*/([^\W_][\w-]*)(?:\s+(.*))?", re.DOTALL)
_BARE = re.compile(r"\s*([a-zA-Z]+)(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Command:
    name: str
    run: Callable[[Request, str], Awaitable[bool | None]]  # False passes the message on
    takes: Literal["", "slug", "word", "text", "runbook", "period"] = ""
    urgent: bool = False  # skips the conversation's queue
    switches_with: tuple[str, ...] = ()  # the arguments with which it only switches the mode
    firsthand: bool = False  # only when typed just now: not forwarded, edited, spoken or late
    owner_only: bool = False
    essential: bool = False  # in the short help and the platforms' menus

    def switches_mode(self, argument: str) -> bool:
        return argument.lower() in self.switches_with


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


_LISTED = (
    Command("plan", plans.plan, "text", switches_with=("",), essential=True),
    Command("plans", plans.plans, essential=True),
    Command("show", plans.show, "slug", essential=True),
    Command("approve", plans.approve, "slug"),
    Command("execute", plans.execute, "slug", essential=True),
    Command("reject", plans.reject, "slug", firsthand=True),
    Command("rehearse", plans.rehearse, "slug"),
    Command("verify", plans.verify, "slug", firsthand=True),
    Command("scheduled", plans.scheduled),
    Command("cancel", plans.cancel, "slug", firsthand=True),
    Command("run", runbooks.run, "runbook"),
    Command("runbooks", runbooks.list_runbooks),
    Command("runbook", runbooks.save, "slug", firsthand=True),
    Command("history", history.history, "period"),
    Command("record", history.record, "slug"),
    Command("incidents", incidents.list_or_show, "word", urgent=True),
    Command("postmortem", incidents.write_postmortem, "word"),
    Command("stop", changes.stop, "slug", urgent=True, essential=True),
    Command("diff", changes.diff),
    Command("keep", changes.keep, firsthand=True),
    Command("undo", changes.undo, "slug", firsthand=True, essential=True),
    Command("mode", modes.mode, "word", switches_with=tuple(modes.CHOSEN)),
    Command("act", modes.act, switches_with=("",), essential=True),
    Command("ask", modes.ask, "text", switches_with=("",), essential=True),
    Command("planmode", modes.planmode, "text", switches_with=("on", "off")),
    Command("yolo", modes.yolo, "word", firsthand=True, owner_only=True),
    Command("new", sessions.new, essential=True),
    Command("session", sessions.session, "word"),
    Command("resume", sessions.resume, "word"),
    Command("fork", sessions.fork, "word"),
    Command("name", sessions.name, "word"),
    Command("compact", sessions.compact),
    Command("notes", sessions.list_notes),
    Command("forget", sessions.forget, "word", firsthand=True),
    Command("watches", sessions.list_watches),
    Command("unwatch", sessions.unwatch, "word", firsthand=True),
    Command("status", status.status, urgent=True, essential=True),
    Command("hosts", hosts.hosts, "word", essential=True),
    Command("addhost", adding.add_host, "text", firsthand=True, owner_only=True),
    Command("addperson", adding.add_person, "text", firsthand=True, owner_only=True),
    Command("agents", status.agents, "text", urgent=True),
    Command("model", settings.model, "word"),
    Command("provider", settings.provider, "word"),
    Command("thinking", settings.thinking, "word"),
    Command("language", settings.language, "word", essential=True),
    Command("settings", settings.settings),
    Command("help", _help, "word", essential=True),
    Command("start", _start, "word"),
)
COMMANDS = {command.name: command for command in _LISTED}
ESSENTIALS = [command.name for command in _LISTED if command.essential]
_SHELL = Command("!", own.shell, "text", firsthand=True, owner_only=True)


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
        return _SHELL, inbound.text[1:].strip()
    slashed = _SLASHED.fullmatch(inbound.text)
    found = slashed or (_BARE.fullmatch(inbound.text) if inbound.mention else None)
    command = COMMANDS.get(found[1].lower()) if found else None
    argument = (found[2] or "").strip() if found else ""
    return (command, argument) if command and (slashed or _fits(command, argument, folder)) else (None, "")


def is_command(inbound: Inbound, folder: PlanFolder) -> bool:
    """Where a value is awaited. One that starts with "!" is data there, and never reaches a shell."""
    return bool(_SLASHED.fullmatch(inbound.text)) or spoken(inbound, folder)[0] not in (None, _SHELL)


def _fits(command: Command, argument: str, folder: PlanFolder) -> bool:
    """After a mention, "stop" is a command but "stop nginx on web1" is a request."""
    if command.takes == "runbook":
        return runbooks.is_call(argument, folder.runbooks)
    if command.takes == "period":
        return history.host_and_period(argument) is not None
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
        return True
    return await command.run(request, argument) is not False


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
