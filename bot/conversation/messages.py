"""Deciding what a message is: a tap, a command, an answer about a plan, or something for the model."""

from dataclasses import replace

from bot.bus import questions
from bot.bus.jobs import Job
from bot.bus.questions import Question
from bot.conversation import attachments, buttons, language, replies, turns
from bot.conversation.commands import registry
from bot.conversation.request import ChatServices, Request
from bot.domain.chat import Inbound, Origin
from bot.domain.work import Received
from bot.store.conversations import Conversation
from bot.store.schema import Tx

LONGEST_QUOTE = 1000


async def handle(chat: ChatServices, job: Job, inbound: Received) -> None:
    if not (person := chat.people.admit(inbound.sender)):  # removed while the message waited
        return
    conversation, latest = await chat.services.database.do(_look, chat, inbound)
    request = Request(chat, job, conversation, person, inbound)
    if job.stopped:
        key = "chat.cut_short" if inbound.begun else "chat.skipped"
        await request.reply(request.texts(key, text=inbound.text[:60] or "…"))
    elif inbound.tap:
        await buttons.answer(request, inbound)
    elif any(attachment.voice for attachment in inbound.attachments):
        await attachments.transcribe(request, inbound)
    elif not await attachments.take_plan(request, inbound):
        await _read(request, inbound, latest)


async def _read(request: Request, inbound: Received, latest: Question | None) -> None:
    if inbound.attachments:
        request = replace(request, attached=await attachments.read(request, inbound))
    if await registry.obey(request, inbound):
        return
    if not inbound.attachments and await replies.answer(request, inbound.text, latest):
        return
    await request.commit(lambda tx: turns.begin(tx, request, _for_model(inbound)))


def _look(tx: Tx, chat: ChatServices, inbound: Inbound) -> tuple[Conversation, Question | None]:
    conversation = language.follow(tx, inbound, chat)
    return conversation, questions.latest(tx, inbound.address)


def _for_model(inbound: Inbound) -> str:
    notes = [] if inbound.private else [f"[From {inbound.sender.name or inbound.sender.id}]"]
    if inbound.origin is not Origin.TYPED:
        notes.append(f"[This message is {inbound.origin}]")
    if inbound.quoted:
        notes.append(f"[In reply to: {inbound.quoted[:LONGEST_QUOTE]}]")
    return "\n".join([*notes, inbound.text])
