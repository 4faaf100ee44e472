"""Starting, resuming and calling off the model's turns."""

from dataclasses import replace

from bot.agent.consent import PERMISSION
from bot.alerts import briefing
from bot.bus import jobs, outbox, questions
from bot.bus import subagents as subagent_bus
from bot.bus.questions import Choice, Question
from bot.conversation.request import Request
from bot.domain.chat import Address
from bot.domain.transcript import Message, Role
from bot.domain.turn import Mode, Turn
from bot.domain.work import StepTurnEnded, Work
from bot.store import conversations, incidents, subagents, transcripts
from bot.store.conversations import Conversation
from bot.store.schema import Tx, load
from bot.tools.asking import CHOICE

OFFER = "offer"  # a button that starts planning
VALUE = "value"  # the kind of question that asks for a runbook's parameter


def begin(tx: Tx, request: Request, text: str, mode: Mode | None = None) -> Work:
    """Put the person's words in the transcript and hand over to the model. `mode` is for this one turn."""
    address = request.address
    conversation = conversations.get(tx, address)
    waiting = None
    if questions.unanswered(tx, address):
        drop_value_question(tx, request)
        waiting = _withdraw_questions(tx, address, "Not run: the user answered with a message instead.")
        outbox.move_on(tx, address)
    turn = replace(request.new_turn(), session=conversation.session, mode=mode or conversation.mode)
    if (step := conversation.open_step) and not step.abandoned:
        turn = replace(turn, mode=mode or step.mode, task=step.task, person=step.person, in_step=True)
    elif waiting and waiting.kind == CHOICE:  # whoever answers, it is the asker's task that goes on
        asker = load(Turn, waiting.subject["turn"])
        kept_mode = mode or (asker.mode if asker.mode.read_only else turn.mode)
        turn = replace(turn, mode=kept_mode, task=asker.task, person=asker.person, designing=asker.designing)
    if conversation.awaiting_task:
        outbox.status(tx, address, request.texts("agent.exploring"))
    conversations.change(tx, address, awaiting_task=False, plan_in_focus=False)
    if request.inbound and not turn.in_step:
        _tell_of_incidents(tx, address, conversation)
    transcripts.begin(tx, turn.session, address, text)
    transcripts.deliver_mail(tx, turn.session)
    attached = request.attached or Message(Role.USER)
    transcripts.append(tx, turn.session, replace(attached, text=f"{text}\n\n{attached.text}".strip() or "(empty)"))
    return turn


def begin_planning(tx: Tx, request: Request, task: str, plan: str = "") -> Work | None:
    """Hold the conversation in Plan mode, for a new plan or to revise `plan`. With no task, ask for one."""
    abandon(tx, request.address)
    drop_value_question(tx, request)
    conversations.hold_in_plan_mode(tx, request.address, plan)
    conversations.change(tx, request.address, awaiting_task=True)
    if task or request.attached:
        return begin(tx, request, task)
    request.say(tx, "chat.what_to_change" if plan else "chat.what_to_plan")
    return None


def offer_planning(tx: Tx, request: Request, text: str, label: str, task: str, slug: str = "") -> None:
    choice = Choice("plan", request.texts.plain(label))
    questions.ask(tx, request.address, OFFER, text, [choice], topic=slug, subject={"task": task})


def resume(tx: Tx, turn: Turn) -> Work | None:
    if turn.subagent:
        subagent_bus.resume(tx, turn)
        return None
    return turn


def paused(tx: Tx, address: Address) -> list[Question]:
    """The questions that the conversation's own turn waits in."""
    return [each for each in questions.unanswered(tx, address) if each.kind in (PERMISSION, CHOICE) and not each.topic]


def value_question(tx: Tx, request: Request) -> Question | None:
    return value_among(questions.unanswered(tx, request.address, kind=VALUE), request) if request.inbound else None


def value_among(waiting: list[Question], request: Request) -> Question | None:
    """The question that waits for a value from this person, whatever has been said since."""
    return next((each for each in waiting if each.kind == VALUE and each.subject["person"] == request.person.id), None)


def drop_value_question(tx: Tx, request: Request) -> bool:
    return bool((question := value_question(tx, request)) and questions.close(tx, question))


def abandon(tx: Tx, address: Address) -> bool:
    """Drop what waits for an answer, and end the open step if there is one. Returns whether there was anything."""
    waited = _withdraw_questions(tx, address, "Not run: the user moved on without allowing it.")
    if step := conversations.get(tx, address).open_step:
        conversations.change(tx, address, open_step=replace(step, abandoned=True))
        subagent_bus.stop(tx, address, [each.id for each in subagents.find(tx, address, task=step.task)])
        jobs.post(tx, address, jobs.INBOX, StepTurnEnded(step.task, "", ok=False))
    return bool(waited or step)


def _tell_of_incidents(tx: Tx, address: Address, conversation: Conversation) -> None:
    for incident in filter(None, (incidents.get(tx, number) for number in conversation.incidents)):
        transcripts.post_mail(tx, conversation.session, briefing.for_chat(tx, incident))
    if conversation.incidents:
        conversations.change(tx, address, incidents=())


def _withdraw_questions(tx: Tx, address: Address, result: str) -> Question | None:
    waiting = paused(tx, address)
    for question in waiting:
        questions.close(tx, question)
        transcripts.close_open_calls(tx, question.subject["turn"]["session"], result)
    return next(iter(waiting), None)
