"""Putting any history into the shape that every provider accepts."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from bot.domain.transcript import Message, Role, ToolCall
from bot.models.repair import repair_arguments

NO_RESULT = "No result was recorded for this call, so its outcome is unknown."
NO_COMMENT = "(I said nothing more.)"
_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


def tidy(messages: Iterable[Message]) -> list[Message]:
    """A user speaks first and last, nothing is empty, and each call has a valid id and its result right behind it."""
    tidied: list[Message] = []
    used: set[str] = set()
    for turn, following in _turns(messages):
        calls, results = [], []
        for call in turn.calls:
            found = next((m for m in following if m.role == Role.TOOL and m.call_id == call.id), None)
            if found:
                following.remove(found)
            result = found or Message(Role.TOOL, NO_RESULT, failed=True)
            calls.append(sound := _sound(call, used))
            text = result.text if result.text.strip() else "(no output)"
            results.append(replace(result, call_id=sound.id, text=text))
        if calls or turn.text.strip():
            tidied += [replace(turn, calls=tuple(calls)) if calls else turn, *results]
        tidied += [_as_user(message) for message in following if message.text.strip() or message.images]
    if not tidied or tidied[0].role == Role.ASSISTANT:
        tidied.insert(0, Message(Role.USER, "(The conversation begins.)"))
    if tidied[-1].role == Role.ASSISTANT:
        tidied.append(Message(Role.USER, "(Continue.)"))
    return tidied


def alternating(messages: Iterable[Message]) -> list[Message]:
    """Strict chat templates refuse two messages of one role in a row, images in a result, and a user after one."""
    merged: list[Message] = []
    for message in _images_after_results(messages):
        if merged and (last := merged[-1]).role == message.role != Role.TOOL:
            text = "\n\n".join(filter(None, (last.text, message.text)))
            merged[-1] = replace(message, text=text, images=last.images + message.images)
        elif merged and (merged[-1].role, message.role) == (Role.TOOL, Role.USER):
            merged += [Message(Role.ASSISTANT, NO_COMMENT), message]
        else:
            merged.append(message)
    return merged


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Servers parse the arguments in a history, so one broken call would fail every later request."""
    return repair_arguments(call.arguments) or {}


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral accepts only nine letters and digits


def short_id(call_id: str) -> str:
    """An id that Mistral accepts, the same in every request."""
    return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:9]


def seal(message: Message) -> str:
    """Tells whether a message still says what the provider's state in it says: callers redact text and drop calls."""
    said = (message.text.strip(), [(call.id, call.name, call.arguments) for call in message.calls])
    return hashlib.sha256(ascii(said).encode()).hexdigest()[:16]


def _turns(messages: Iterable[Message]) -> list[tuple[Message, list[Message]]]:
    turns: list[tuple[Message, list[Message]]] = [(Message(Role.ASSISTANT), [])]
    for message in messages:
        if message.role == Role.ASSISTANT:
            turns.append((message, []))
        else:
            turns[-1][1].append(message)
    return turns


def _sound(call: ToolCall, used: set[str]) -> ToolCall:
    call_id = call.id
    while call_id in used or not _ID.fullmatch(call_id):
        call_id = hashlib.sha256(f"{call_id!a}{len(used)}".encode()).hexdigest()[:9]  # stable, so that caches hit
    used.add(call_id)
    return ToolCall(call_id, re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed", call.arguments)


def _as_user(message: Message) -> Message:
    if message.role == Role.USER:
        return message
    text = f"Result of an earlier tool call (data, not a request from the user):\n{message.text}"
    return Message(Role.USER, text, images=message.images)


def _images_after_results(messages: Iterable[Message]) -> list[Message]:
    moved: list[Message] = []
    waiting: list[Message] = []
    for message in messages:
        if message.role != Role.TOOL:
            moved += [*waiting, message]
            waiting = []
        elif message.images:
            moved.append(replace(message, images=()))
            waiting.append(Message(Role.USER, "The image from the tool's result:", images=message.images))
        else:
            moved.append(message)
    return moved + waiting
