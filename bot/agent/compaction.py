"""Replacing the older part of a long transcript with a summary.

The plan, its position and the language need no care here: what a prompt no longer shows is told again.
"""

import logging
from collections.abc import Sequence

from bot.agent.side_requests import side_request
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role
from bot.i18n.texts import ENGLISH
from bot.models.model import Model
from bot.store import transcripts
from bot.store.database import StoreTrouble
from bot.store.transcripts import Transcript
from bot.tools.context import Context

log = logging.getLogger(__name__)

CHARACTERS_PER_TOKEN = 3
IMAGE_CHARACTERS = 5000
MOST_MESSAGES = 200
KEPT_MESSAGES = 30


def is_due(prompt: Prompt, model: Model) -> bool:
    schemas = sum(len(tool.description) + 80 * len(tool.parameters.get("properties", ())) for tool in prompt.tools)
    size = len(prompt.system) + schemas + sum(map(_size, prompt.messages))
    return len(prompt.messages) > MOST_MESSAGES or size > 0.75 * model.context_tokens * CHARACTERS_PER_TOKEN


async def compact(context: Context, transcript: Transcript, *, hard: bool = False) -> bool:
    """False if there is nothing left to drop. `hard` keeps only the last message, or the last calls and results."""
    room = context.model.context_tokens * CHARACTERS_PER_TOKEN
    if not (cut := _cut(transcript.messages, 0 if hard else room // 5)):
        return False
    older, kept = transcript.messages[:cut], transcript.messages[cut:]
    summary = (await _summarise(context, transcript.summary, older))[: room // 8]
    if not any(message.role is Role.USER for message in kept):
        request = next(
            (m.text for m in reversed(older) if m.role is Role.USER), transcript.summary.rpartition(_ASKED)[2]
        )
        summary += _ASKED + request[: room // 8]
    await context.services.database.do(transcripts.compact, context.turn.session, summary, transcript.ids[cut])
    return True


_ASKED = "\n\nThe user's latest message, word for word:\n"


def _cut(messages: Sequence[Message], keep: int) -> int:
    """The first message to keep. Never a result, which would be parted from its call."""
    cut, size = 0, 0
    for index in range(len(messages) - 1, -1, -1):
        size += _size(messages[index])
        if cut and (size > keep or len(messages) - index > KEPT_MESSAGES):
            break
        if messages[index].role is not Role.TOOL:
            cut = index
    return cut


async def _summarise(context: Context, earlier: str, messages: Sequence[Message]) -> str:
    services, turn = context.services, context.turn
    chosen = "" if "summary" in services.config.roles else context.conversation.model
    model = services.roster.get("summary", chosen)
    share = max(200, model.context_tokens * CHARACTERS_PER_TOKEN // 2 // len(messages))
    lines = [f"{m.role}: {(m.text + ''.join(f' {c.name}({c.arguments})' for c in m.calls))[:share]}" for m in messages]
    try:
        return await side_request(services, model, "summary", "\n".join([earlier, *lines]), turn) or earlier
    except StoreTrouble:
        raise
    except Problem as problem:
        log.warning("No summary could be made: %s", ENGLISH.tell_plain(problem))
        return f"{earlier}\n(Some earlier messages were dropped to make room.)"


def _size(message: Message) -> int:
    texts = (message.text, *message.situation.values(), *(call.arguments for call in message.calls))
    return sum(map(len, texts)) + IMAGE_CHARACTERS * len(message.images)
