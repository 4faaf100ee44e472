"""The two sides of an exam: the model, recorded and kept inside a scratch host, and the person that it talks to."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.agent.consent import PERMISSION
from bot.alerts.work import ShowIncident
from bot.app import App
from bot.approvals.record import CARD
from bot.bus import jobs, questions
from bot.bus.channel import Channel
from bot.bus.questions import Question
from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.seat import Seat
from bot.conversation.cards import read_plan
from bot.domain.chat import TERMINAL, Address, Kind, Outbound, Sender
from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Prompt, Role, ToolCall
from bot.hosts.sandbox.shell import IN_THE_PLAN
from bot.models.model import ContextOverflow, Model, OnText
from bot.plans import ledger
from bot.plans.format.plan import Plan
from bot.tools.asking import CHOICE

# A tool is listed only if it reaches files and processes through the inventory alone. A new one must be judged first.
CONFINED_TOOLS = frozenset(
    {"read_file", "list_dir", "glob", "grep", "run_command", "write_file", "edit_file", "delete_file", "load_skill"}
    | {"ask_user", "spawn_subagent", "steer_subagent", "enter_plan_mode", "create_plan", "update_plan", "show_plan"}
    | {"load_tools", "update_todos", "update_plan_todo", "git_inspect", "change_history", "apply_patch", "move_file"}
    | {"start_command", "command_output", "stop_command", "report_diagnosis"}
)
ADDRESS = Address(TERMINAL, "exam")
ALERT_SOURCE = "monitoring"
MOST_QUESTIONS = 3
NO_MORE_TO_SAY = "I know nothing more. Look at the server, choose what is safest, and make the plan."
_SOON_SECONDS = 30  # work that is put off for less than this is still work in hand


@dataclass
class Record:
    rounds: int = 0
    tokens: int = 0
    refusals: int = 0
    trouble: Problem | None = None  # the provider's, which says nothing about the model
    entries: list[tuple[str, str]] = field(default_factory=list)  # who, and what they said
    _seen: set[tuple[str, str]] = field(default_factory=set)

    def note_prompt(self, prompt: Prompt) -> None:
        """Keeps what the model had not been shown before."""
        shown = [("system", "", prompt.system), ("tools", "", ", ".join(tool.name for tool in prompt.tools))]
        shown += [(m.role.value, m.call_id, m.text) for m in prompt.messages if m.role is not Role.ASSISTANT]
        for role, call, text in shown:
            if (call, text) not in self._seen:
                self._seen.add((call, text))
                self.entries.append((role, text))
                self.refusals += role == Role.TOOL and (text.startswith("Refused:") or IN_THE_PLAN in text)

    def note_reply(self, completion: Completion) -> None:
        self.rounds += 1
        self.tokens += completion.usage.tokens
        calls = (f"{call.name} {call.arguments}" for call in completion.message.calls)
        self.entries.append(("model", "\n".join(filter(None, [completion.message.text, *calls]))))


class Candidate:
    def __init__(self, model: Model, record: Record) -> None:
        self._model, self._record = model, record
        self.name, self.context_tokens, self.small = model.name, model.context_tokens, model.small

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        prompt = replace(prompt, tools=tuple(tool for tool in prompt.tools if tool.name in CONFINED_TOOLS))
        self._record.note_prompt(prompt)
        try:
            completion = await self._model.complete(prompt, on_text)
        except ContextOverflow:
            raise
        except Problem as problem:
            self._record.trouble = problem
            raise
        self._record.note_reply(completion)
        calls = tuple(map(_confined, completion.message.calls))
        return replace(completion, message=replace(completion.message, calls=calls))


def _confined(call: ToolCall) -> ToolCall:
    """Under a name that no tool has, the gate answers that there is no such tool."""
    return call if call.name in CONFINED_TOOLS else replace(call, name=f"unavailable_{call.name}"[:64])


@dataclass(frozen=True)
class Desk:
    """What an examiner needs to start a bot of its own."""

    make_app: Callable[[list[Channel]], App]
    folder: Path
    record: Record


class Examiner(Screen):
    """What it has seen stays readable if the time limit cuts it off."""

    def __init__(self, desk: Desk, request: str, answer: str, changes: Callable[[], Awaitable[list[str]]]) -> None:
        """`answer` is its reply to any question. `changes` lists the paths that differ from the start."""
        seat = Seat(ADDRESS, Sender(TERMINAL, "examiner"), desk.folder)
        self._channel = TerminalChannel(seat, self, self._is_busy)
        self.app, self._record = desk.make_app([self._channel]), desk.record
        self._request, self._answer, self._changes = request, answer, changes
        self._do = self.app.services.database.do
        self._replies: list[Outbound] = []
        self.questions = 0
        self.plan: Plan | None = None
        self.early_changes: list[str] | None = None  # None until planning is over
        self.refusals: int | None = None
        self.state = ""
        self.finished = False

    async def show(self, ref: str, message: Outbound) -> None:
        self._record.entries.append(("chat", message.text))
        if message.kind is Kind.REPLY:
            self._replies.append(message)

    async def converse(self, channel: TerminalChannel) -> None:
        if card := await self._get_a_card():
            await self._run(card)
        self.finished = True

    async def end_planning(self) -> None:
        if self.early_changes is None:
            self.early_changes, self.refusals = await self._changes(), self._record.refusals

    async def _open(self) -> None:
        await self._send(f"/plan {self._request}")

    async def _get_a_card(self) -> Question | None:
        await self._open()
        while not (card := await self._waiting(CARD)) and self.questions < MOST_QUESTIONS and await self._was_asked():
            self.questions += 1
            await self._send(self._answer)
        await self.end_planning()
        if card:
            self.plan = (await read_plan(self.app.chat, card.topic)).plan
        return card

    async def _run(self, card: Question) -> None:
        await self._tap(card, "run")
        await self._see_it_through()
        filed = await self._do(ledger.get, card.topic)
        self.state = filed.state.value if filed else ""

    async def _see_it_through(self) -> None:
        while permission := await self._waiting(PERMISSION):
            await self._tap(permission, "allow")

    async def _was_asked(self) -> bool:
        """With buttons, or in plain words."""
        latest = await self._do(questions.latest, ADDRESS)
        return latest.kind == CHOICE if latest else bool(self._replies) and "?" in self._replies[-1].text

    async def _waiting(self, kind: str) -> Question | None:
        return next(iter(await self._do(questions.unanswered, ADDRESS, kind=kind)), None)

    async def _tap(self, question: Question, choice: str) -> None:
        message = next(reply for reply in reversed(self._replies) if reply.slot == question.slot)
        button = message.buttons[question.choices.index(choice)]
        self._record.entries.append(("tap", button.label))
        await self._send(tap=button.data)

    async def _send(self, text: str = "", tap: str = "") -> None:
        await self._channel.submit(text, tap)
        await self._channel.settle()

    async def _is_busy(self) -> bool:
        """An incident's message is refreshed seconds after each change, and nothing depends on that."""
        work = [job for job in await self._do(jobs.waiting) if not job.holds(ShowIncident)]
        return any(job.due < time.time() + _SOON_SECONDS for job in work)
