"""Keeping each conversation's language, and having the model translate the fixed texts for one that we don't ship."""

import json
import logging
import re
import time
from itertools import islice

from bot.agent.side_requests import side_request
from bot.bus import jobs
from bot.config.schema import Config
from bot.conversation.request import ChatServices, Request
from bot.domain.chat import Address, Inbound, Origin, Sender
from bot.domain.problem import Problem
from bot.domain.work import Work
from bot.i18n import catalog
from bot.i18n.catalog import FALLBACK, Entry
from bot.i18n.languages import SENTENCE_WORDS, detect, english_name, from_locale
from bot.i18n.texts import ENGLISH, fixed_parts
from bot.models.repair import repair_arguments
from bot.store import conversations, settings
from bot.store.conversations import Conversation
from bot.store.database import StoreTrouble
from bot.store.schema import Tx

log = logging.getLogger(__name__)

BATCH = 50
RETRY_SECONDS = 3600


class Translate(Work, kind="translate"):
    language: str
    person: str = "translate"  # nobody's own budget pays for it


def for_stranger(sender: Sender, config: Config) -> str:
    return config.language if config.language != "auto" else from_locale(sender.locale) or FALLBACK


def follow(tx: Tx, inbound: Inbound, chat: ChatServices) -> Conversation:
    """A choice comes first. Else the platform's locale starts a chat, and what is written there may move it."""
    config, conversation = chat.services.config, conversations.get(tx, inbound.address)
    language, source = conversation.language, conversation.language_source
    if source != "chosen" and config.language != "auto":
        language, source = config.language, "configured"
    elif source != "chosen":
        if source in ("", "configured") or (source == "locale" and inbound.private):
            language, source = for_stranger(inbound.sender, config) if inbound.sender.locale else language, "locale"
        words = "" if inbound.origin is Origin.FORWARDED else re.sub(r"^[/!]\S*", "", inbound.text)
        # Many people keep their apps in English, whatever they speak.
        settled = source == "detected" or (source == "locale" and language != FALLBACK)
        if not inbound.text.startswith("!") and (found := detect(words, language, settled=settled)):
            is_slight = found != language and words.isascii() and len(words.split()) < SENTENCE_WORDS
            language, source = found, "guessed" if is_slight else "detected"
    prepare(tx, inbound.address, language, chat)
    if (language, source) == (conversation.language, conversation.language_source):
        return conversation
    return conversations.change(tx, inbound.address, language=language, language_source=source)


def prepare(tx: Tx, address: Address, language: str, chat: ChatServices) -> None:
    """Load the translations that there are, and order the missing ones. Until they come, the texts are English."""
    if catalog.knows(language):
        return
    learned = _still_valid(settings.peek(tx, f"catalog:{language}", {}))
    catalog.learn(language, learned, complete=len(learned) == len(catalog.all_entries(FALLBACK)))
    hour = int(time.time() // RETRY_SECONDS)
    can_translate = not catalog.knows(language) and chat.services.roster.names
    if can_translate and jobs.first_sight(tx, f"translate:{language}:{hour}"):
        jobs.post(tx, address, "translate", Translate(language))


async def translate(request: Request, wanted: Translate) -> None:
    language, model = wanted.language, request.services.roster.get("summary")
    stored = await request.database.read(settings.get, f"catalog:{language}", {})
    english = {key: _general(entry) for key, entry in catalog.all_entries(FALLBACK).items()}
    missing = iter([] if model.small else [key for key in english if key not in _still_valid(stored)])
    while batch := {key: english[key] for key in islice(missing, BATCH)}:
        try:
            text = json.dumps(batch, ensure_ascii=False)
            reply = await side_request(
                request.services, model, "translation", text, request.new_turn(), language=english_name(language)
            )
        except StoreTrouble:
            raise
        except Problem as problem:
            log.warning("No translation into %s: %s", language, ENGLISH.tell_plain(problem))
            return
        if not (given := repair_arguments(reply)):
            return
        stored |= {key: [source, _checked(given.get(key), source)] for key, source in batch.items()}
        await request.database.do(settings.put, f"catalog:{language}", stored)
        catalog.learn(language, _still_valid(stored), complete=False)


def _checked(translation: object, source: str) -> str:
    """A translation that loses a placeholder or touches a command is worse than English."""
    fits = isinstance(translation, str) and 0 < len(translation) < 3 * len(source) + 40
    return str(translation) if fits and fixed_parts(str(translation)) == fixed_parts(source) else source


def _still_valid(stored: dict[str, list[str]]) -> dict[str, Entry]:
    """Each translation is kept with its English, and lapses when an upgrade changes that."""
    english = catalog.all_entries(FALLBACK)
    return {key: text for key, (source, text) in stored.items() if key in english and _general(english[key]) == source}


def _general(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry["other"]
