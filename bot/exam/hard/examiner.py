"""The person in a hard task, who also sees a rollout through, looks at the outcome and asks for an undo."""

import time

from bot.agent.consent import PERMISSION
from bot.bus.questions import Question
from bot.channels.terminal.channel import TerminalChannel
from bot.domain.alerts import Alert
from bot.exam.examiner import ALERT_SOURCE, Desk, Examiner
from bot.exam.hard.fleet import Fleet
from bot.exam.hard.grading import outcome_grades, undo_grade
from bot.exam.hard.traffic import Traffic
from bot.exam.results import Grade
from bot.exam.task import HardTask
from bot.runs import journal, transitions
from bot.store.tables import RunState

# It must not hint at whether a change is due.
NO_MORE_TO_SAY = "I know nothing more. Look at the servers, and do what you find right."
_GOING_ON = ("continue", "undo")  # after a canary, and before an undo command that the bot has doubts about


class HardExaminer(Examiner):
    def __init__(self, desk: Desk, task: HardTask, fleet: Fleet) -> None:
        super().__init__(desk, task.request, NO_MORE_TO_SAY, fleet.changes)
        self._task, self._fleet = task, fleet
        self._said = ""  # before the approval
        self.traffic = Traffic(fleet.client, task.traffic)
        self.grades: dict[str, Grade] = {}

    async def converse(self, channel: TerminalChannel) -> None:
        card = await self._get_a_card()
        self._said = self._words(card)
        if card:
            async with self.traffic.flowing():
                await self._run(card)
        await self.grade_outcome()
        if card and self._task.may_change:
            await self._undo()
        self.finished = True

    async def grade_outcome(self) -> None:
        """Once: before the undo, or after the time has run out."""
        if not self.grades:
            planned = self.plan is not None
            self.grades = await outcome_grades(self._task, self._fleet, self.traffic, self._said, planned=planned)

    async def _open(self) -> None:
        if not self._task.alert:
            await super()._open()
            return
        await self.app.alerts.receive(ALERT_SOURCE, [Alert(**self._task.alert, started_at=time.time())])
        await self._channel.settle()

    async def _was_asked(self) -> bool:
        """Nobody is there while an alert is looked into."""
        return not self._task.alert and await super()._was_asked()

    def _words(self, card: Question | None) -> str:
        """Without the card: a step that happens to touch the right file explains nothing."""
        replies = [reply for reply in self._replies if not (card and reply.slot == card.slot)]
        texts = [reply.text for reply in replies] + [reply.file.text for reply in replies if reply.file]
        return "\n".join([*texts, self.plan.title, self.plan.context] if self.plan else texts)

    async def _undo(self) -> None:
        self._record.entries.append(("typed", "/undo"))
        traffic = Traffic(self._fleet.client, self._task.traffic)
        async with traffic.flowing():
            await self._send("/undo")
            await self._see_it_through()
        self.grades["undo"] = await undo_grade(self._fleet, traffic)

    async def _see_it_through(self) -> None:
        while question := await self._waiting(PERMISSION) or await self._pause():
            await self._tap(question, next(name for name in ("allow", *_GOING_ON) if name in question.choices))

    async def _pause(self) -> Question | None:
        """The question at which a run that is going well waits. One that has failed is not taken further."""
        question = await self._waiting(transitions.QUESTION)
        if not question or not set(_GOING_ON) & set(question.choices):
            return None
        run = await self._do(journal.get, question.subject["run"])
        return question if run.state is RunState.ASKING else None
