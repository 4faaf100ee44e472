"""/addhost and /addperson. The config file stays the truth; the database tells each worker what to add to its own."""

import asyncio
import hashlib
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.approvals import stops
from bot.approvals.rights import People
from bot.bus import outbox, questions
from bot.bus.questions import Choice, Question
from bot.config import additions
from bot.config.edit import edited
from bot.config.load import ConfigError, config_text, load_config, parse_config
from bot.config.schema import Config
from bot.conversation.commands.hosts import hosts
from bot.conversation.request import ChatServices, Request
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.hosts.inventory import own_key
from bot.i18n.texts import ENGLISH, Texts
from bot.store import audit, config_file, locks, settings
from bot.store.changes import OutsideChanges
from bot.store.database import StoreTrouble
from bot.store.schema import Tx

log = logging.getLogger(__name__)

ADDITION = "addition"  # the kind of question
POLL_SECONDS = 1.0
_ADDED = "additions"  # the fact that holds each wish, under the time at which it was granted


@dataclass(frozen=True)
class _Draft:
    file: Path
    text: str
    question: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


async def add_host(request: Request, argument: str) -> None:
    if len(words := argument.split()) != 2:
        raise Problem("setup.host_usage")
    await _ask(request, {"host": additions.host_name(request.config, words[0]), "login": words[1]})


async def add_person(request: Request, argument: str) -> None:
    words = argument.split()
    approver = len(words) > 1 and words[-1].lower() in ("approver", request.texts.plain("setup.approver").lower())
    if not words or len(names := words[1 : len(words) - approver]) > 1:
        raise Problem("setup.person_usage")
    await _ask(request, {"account": words[0], "name": "".join(names), "approver": approver})


async def _ask(request: Request, wish: dict[str, Any]) -> None:
    draft, texts = await asyncio.to_thread(_draft, request.config, request.texts, wish), request.texts
    choices = [Choice("add", texts.plain("setup.add"), "primary"), Choice("cancel", texts.plain("runs.choice_cancel"))]
    subject = {"wish": wish, "question": draft.question, "digest": draft.digest}

    def work(tx: Tx) -> None:
        questions.ask(tx, request.address, ADDITION, draft.question, choices, subject=subject)

    await request.commit(work)


def _draft(config: Config, texts: Texts, wish: dict[str, Any], written: str = "") -> _Draft:
    """`written` is the digest of the text that was asked about. The file has it if a crash came after the write."""
    if not (file := config.file):
        raise Problem("setup.no_file")
    config_file.require_writable(file)
    try:
        if (present := _Draft(file, config_text(file), "")).digest == written:
            return present
        before = parse_config(present.text, file)
        if "host" in wish:
            host = additions.login(wish["login"]) | {"key_file": str(own_key.key_file(config))}
            change = {"hosts": {additions.host_name(before, wish["host"]): host}}
        else:
            change = additions.person(before, **wish)
        after = parse_config(text := edited(present.text, change, file), file)
    except ConfigError as error:
        log.warning("%s", error)  # it may quote a value, which is not for a group chat
        raise Problem("setup.broken", path=str(file)) from None
    if "host" in wish:
        return _Draft(file, text, texts("setup.ask_host", name=wish["host"], login=wish["login"]))
    return _Draft(file, text, "\n\n".join(map(texts.tell, additions.consequences(before, after, wish["account"]))))


async def tapped(request: Request, question: Question, choice: str) -> None:
    request.rights.require_owner(request.actor, "add a server or a person")
    wish, texts = question.subject["wish"], request.texts
    host = wish.get("host", "")

    def work(tx: Tx) -> None:
        """Under the list's lock, so that two workers never write the file at once."""
        if not questions.close(tx, question, choice):
            raise Problem("chat.button_gone")
        if choice != "add":
            request.say(tx, "setup.not_added")
            return
        stops.require_none_since(tx, request.actor)
        added = settings.get(tx, _ADDED, {})  # its lock is the file's too
        draft = _draft(request.config, texts, wish, question.subject["digest"])
        if draft.question not in ("", question.subject["question"]):
            raise Problem("setup.changed_since")
        who = {"person": request.person.id, "conversation": request.address.key}
        audit.append(tx, "host_added" if host else "person_added", **who, **wish)
        settings.put(tx, _ADDED, added | {str(time.time()): wish})
        if host:
            line = own_key.shared_line(tx, request.config)
            install = f"{texts('setup.install_key', login=wish['login'])}\n{fence(line)}"
            outbox.say(tx, request.address, f"{texts('setup.host_added', name=host)}\n\n{install}")
        else:
            request.say(tx, "setup.person_added", id=wish["account"])
        config_file.save(draft.file, draft.text)

    await request.database.do(work)
    if choice == "add":
        await _take_up(request.chat, [host])
    if choice == "add" and host:
        await hosts(request, host)


async def join(chat: ChatServices) -> set[str]:
    """Add what was granted since this worker's config was last changed. Returns the keys of all that is granted.

    What an owner has left out of a config since then is withdrawn, so that it never comes back by itself.
    """
    config = chat.services.config

    def standing(tx: Tx) -> dict[str, Any]:
        if not (added := settings.get(tx, _ADDED, {})) or not (config.file and config.file.exists()):
            return dict(added)
        changed_at = config.file.stat().st_mtime
        kept = {at: wish for at, wish in added.items() if float(at) > changed_at or _has(config, wish)}
        for at in added.keys() - kept.keys():
            log.warning("This config lacks what was added in a chat, and is newer: %s", added[at])
        settings.put(tx, _ADDED, kept)
        return kept

    added = await chat.services.database.do(standing)
    await _add_here(chat, [wish for wish in added.values() if not _has(config, wish)])
    return set(added)


async def follow(chat: ChatServices, seen: set[str]) -> None:
    """Until cancelled, take up what is added through other workers."""
    changes = OutsideChanges(chat.services.database)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if not changes.possible():
            continue
        with suppress(StoreTrouble):
            added = await chat.services.database.read(settings.get, _ADDED, {})
            await _add_here(chat, [wish for at, wish in added.items() if at not in seen])
            seen = set(added)


def _has(config: Config, wish: dict[str, Any]) -> bool:
    if "host" in wish:
        return wish["host"] in config.hosts
    try:
        additions.person(config, wish["account"], "", wish["approver"])
    except Problem:  # they are there, or this worker does not serve their platform
        return True
    return False


async def _add_here(chat: ChatServices, wishes: list[dict[str, Any]]) -> None:
    """A file that the workers share has them already."""
    config = chat.services.config

    def write(tx: Tx, wish: dict[str, Any]) -> None:
        locks.name(tx, _ADDED)
        if chat.services.database.shared and not own_key.key_file(config).exists():
            own_key.share(tx, config)
        if config.file and not _has(load_config(config.file), wish):
            config_file.save(config.file, _draft(config, ENGLISH, wish).text)

    for wish in wishes:
        try:
            await chat.services.database.do(write, wish)
        except StoreTrouble:
            raise
        except (Problem, ConfigError) as error:
            reason = ENGLISH.tell_plain(error) if isinstance(error, Problem) else error
            log.error("Add %s to this worker's config by hand. %s", wish, reason)
    if wishes:
        await _take_up(chat, [wish.get("host", "") for wish in wishes])


async def _take_up(chat: ChatServices, names: list[str]) -> None:
    """Who is who, and the hosts of these names. Whatever else has changed in the file waits for a restart."""
    running = chat.services.config
    try:
        fresh = await asyncio.to_thread(load_config, running.file) if running.file else running
    except ConfigError as error:
        log.error("What was added in a chat does not apply here until a restart: %s", error)
        return
    chat.runs.rights.people = People(fresh)
    for name in names:
        if name in fresh.hosts and name not in running.hosts:
            chat.services.inventory.add(name, fresh.hosts[name])
