"""What a person sees of a turn while it works, and what the turn hears from them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from bot.agent.ending import LONGEST_REPLY
from bot.bus import jobs, outbox
from bot.domain.markdown import code, escape
from bot.domain.transcript import Message, ToolCall
from bot.domain.turn import Mode, Turn
from bot.domain.work import Received
from bot.i18n.texts import Texts
from bot.models.repair import repair_arguments
from bot.store import transcripts
from bot.store.conversations import new_id
from bot.store.schema import Tx

DESIGN_TOOLS = {"ask_user", "create_plan", "update_plan"}
READING_TOOLS = {"read_file", "list_dir", "grep", "glob", "send_file", "web_fetch", "web_search"}
SUBJECTS = ("command", "pattern", "path", "url", "query")  # the arguments that say what a call is about
SHOWN_CALLS, SUBJECT_CHARACTERS = 6, 70


def narrate(tx: Tx, turn: Turn, reply: Message, texts: Texts, mask: Callable[[str], str]) -> Turn:
    """What the model says on its way, what it is looking at, and the line between exploring and designing."""
    if turn.subagent:
        return turn
    if reply.text:
        outbox.status(tx, turn.address, reply.text[:LONGEST_REPLY])
    if lines := list(filter(None, (described(call, mask) for call in reply.calls))):
        turn = replace(turn, looks=(*turn.looks, *lines)[-SHOWN_CALLS:], slot=turn.slot or f"looks:{new_id()}")
        only_looks = turn.mode.read_only or all(call.name in READING_TOOLS for call in reply.calls)
        head = texts("agent.looking" if only_looks else "agent.working")
        outbox.status(tx, turn.address, "\n- ".join([head, *turn.looks]), turn.slot)
    designs = DESIGN_TOOLS if turn.looks else DESIGN_TOOLS - {"update_plan"}  # a revision may need no exploring
    if turn.mode is Mode.PLAN and not turn.designing and any(call.name in designs for call in reply.calls):
        outbox.status(tx, turn.address, texts("agent.designing"))
        return replace(turn, designing=True)
    return turn


def take_corrections(tx: Tx, turn: Turn) -> None:
    """Only the words of the person for whom it works: another's would act with the first one's rights."""
    queued = jobs.waiting(tx, turn.address, lane=jobs.INBOX, kind=Received) if turn.rounds and not turn.subagent else []
    taken = list(takewhile(lambda job: job.read(Received).steers == turn.person and not job.stopped, queued))
    for job in taken:
        transcripts.post_mail(tx, turn.session, job.read(Received).for_model)
    if taken:
        jobs.withdraw(tx, [job.id for job in taken])


def described(call: ToolCall, mask: Callable[[str], str]) -> str:
    """As in "web1: `df -h`". Masked before it is cut, or half a secret would show."""
    given = {} if call.name in DESIGN_TOOLS else repair_arguments(call.arguments) or {}
    if not (subject := " ".join(str(given[name]) for name in SUBJECTS if given.get(name))):
        return ""
    subject, host = " ".join(mask(subject[:4000]).split()), str(given.get("host") or "")[:40]
    shown = code(subject if len(subject) <= SUBJECT_CHARACTERS else f"{subject[: SUBJECT_CHARACTERS - 1]}…")
    return f"{escape(host)}: {shown}" if host else shown
