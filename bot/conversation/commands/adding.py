"""/addhost and /addperson. The config file stays the truth; the database only tells the workers to read it again."""

import asyncio
import hashlib
import logging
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
from bot.conversation.commands.hosts import hosts
from bot.conversation.request import ChatServices, Request
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.hosts.inventory import own_key
from bot.store import audit, config_file, settings
from bot.store.database import StoreTrouble
from bot.store.schema import Tx

log = logging.getLogger(__name__)

ADDITION = "addition"  # the kind of question
POLL_SECONDS = 1.0
_ADDED = "added"  # the fact that lists every addition, a host by its name and a person as ""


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
    draft, texts = await asyncio.to_thread(_draft, request, wish), request.texts
    choices = [Choice("add", texts.plain("setup.add"), "primary"), Choice("cancel", texts.plain("runs.choice_cancel"))]
    subject = {"wish": wish, "question": draft.question, "digest": draft.digest}

    def work(tx: Tx) -> None:
        questions.ask(tx, request.address, ADDITION, draft.question, choices, subject=subject)

    await request.commit(work)


def _draft(request: Request, wish: dict[str, Any], written: str = "") -> _Draft:
    """`written` is the digest of the text that was asked about. The file has it if a crash came after the write."""
    if not (file := request.config.file):
        raise Problem("setup.no_file")
    config_file.require_writable(file)
    try:
        if (present := _Draft(file, config_text(file), "")).digest == written:
            return present
        before, texts = parse_config(present.text, file), request.texts
        if "host" in wish:
            host = additions.login(wish["login"]) | {"key_file": str(own_key.key_file(request.config))}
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
        """In one transaction, so that two workers never write the file at once."""
        if not questions.close(tx, question, choice):
            raise Problem("chat.button_gone")
        if choice != "add":
            request.say(tx, "setup.not_added")
            return
        stops.require_none_since(tx, request.actor)
        added = settings.get(tx, _ADDED, [])  # its lock is the file's too
        draft = _draft(request, wish, question.subject["digest"])
        if draft.question not in ("", question.subject["question"]):
            raise Problem("setup.changed_since")
        who = {"person": request.person.id, "conversation": request.address.key}
        audit.append(tx, "host_added" if host else "person_added", **who, **wish)
        settings.put(tx, _ADDED, [*added, host])
        if host:
            install = f"{texts('setup.install_key', login=wish['login'])}\n{fence(own_key.public_line(request.config))}"
            outbox.say(tx, request.address, f"{texts('setup.host_added', name=host)}\n\n{install}")
        else:
            request.say(tx, "setup.person_added", id=wish["account"])
        config_file.save(draft.file, draft.text)

    await request.database.do(work)
    if choice == "add":
        await _take_up(request.chat, [host])
    if choice == "add" and host:
        await hosts(request, host)


async def follow(chat: ChatServices) -> None:
    """Until cancelled, take up what is added through other workers."""
    seen: list[str] = []
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(StoreTrouble):
            if (added := await chat.services.database.read(settings.get, _ADDED, [])) != seen:
                await _take_up(chat, seen := added)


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
