"""Commands that switch the mode, and /yolo. Only these leave Plan mode without a decision on its plan."""

from bot.conversation import turns
from bot.conversation.commands import plans, status
from bot.conversation.commands.status import mode_line
from bot.conversation.request import Request, in_transaction
from bot.domain.problem import Problem
from bot.domain.turn import Mode
from bot.store import audit, conversations, transcripts
from bot.store.schema import Tx

CHOSEN = {mode.value: mode for mode in Mode if not mode.subagent}


@in_transaction
def switch(tx: Tx, request: Request, mode: Mode) -> None:
    if request.conversation.mode.read_only and not mode.read_only and not request.firsthand:
        raise Problem("chat.type_it")
    turns.abandon(tx, request.address)
    conversation = conversations.change(tx, request.address, mode=mode, earlier_mode=None, awaiting_task=False)
    if mode is not request.conversation.mode:
        transcripts.post_mail(tx, conversation.session, f"[The user switched to {mode.title()} mode.]")
    request.say(tx, mode_line(mode).key)


async def mode(request: Request, name: str) -> None:
    if name.lower() in CHOSEN:
        await switch(request, CHOSEN[name.lower()])
    else:
        await request.reply(request.texts("chat.mode_usage", current=mode_line(request.conversation.mode)))


async def act(request: Request, _argument: str) -> None:
    await switch(request, Mode.AGENT)


async def ask(request: Request, question: str) -> None:
    """With a question, Ask mode lasts for that question alone."""
    if question:
        await request.commit(lambda tx: turns.begin(tx, request, question, Mode.ASK))
    else:
        await switch(request, Mode.ASK)


async def planmode(request: Request, argument: str) -> None:
    action, task = [*argument.split(None, 1), "", ""][:2]
    conversation = request.conversation
    match action.lower():
        case "on":
            await plans.plan(request, task)
        case "off" if conversation.mode is Mode.PLAN:
            await switch(request, conversation.earlier_mode or Mode.AGENT)
        case "show":
            await plans.show(request, task)
        case "" | "status":
            await status.status(request, "")
        case "off":
            await request.reply(request.texts.tell(mode_line(conversation.mode)))
        case _:
            raise Problem("chat.planmode_usage")


@in_transaction
def yolo(tx: Tx, request: Request, argument: str) -> None:
    on = {"on": True, "off": False}.get(argument.lower(), not request.conversation.yolo)
    conversations.change(tx, request.address, yolo=request.person.id if on else "")
    audit.append(tx, "yolo", person=request.person.id, conversation=request.address.key, on=on)
    request.say(tx, "chat.yolo_on" if on else "chat.yolo_off")
