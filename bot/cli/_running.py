"""Running one plan from a shell, through the same card and button as in a chat."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from bot.bus import jobs, questions
from bot.channels.terminal.channel import TerminalChannel
from bot.channels.terminal.lines import read_lines
from bot.channels.terminal.plain import PlainScreen
from bot.channels.terminal.seat import Seat, take_seat
from bot.channels.terminal.text import numbered
from bot.cli._model import shell_texts, with_model
from bot.cli._terminal import Session
from bot.config.schema import Config
from bot.domain.chat import Outbound
from bot.domain.problem import Problem
from bot.domain.work import ShowPlan
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.folder import PlanFolder, read_plan_file
from bot.plans.format.parse import parse
from bot.store import conversations, runs
from bot.store.database import Database
from bot.store.runs import Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx

FAILED = 1
LEFT_TO_A_PERSON = 3


async def run_plan(config: Config, name: str, yes: bool) -> int:
    folder = PlanFolder(config.workspace)
    slug = "" if os.path.exists(name) and not os.path.isdir(name) else folder.resolve(name)  # noqa: PTH110, PTH112
    if slug is None:
        raise Problem("terminal.no_such_plan", name=name)
    text = folder.read(slug) if slug else read_plan_file(Path(name))
    if any(step.action is None for step in parse(text).steps):
        config = await with_model(config, interactive=False)
    with take_seat(config.state_dir, "run") as seat:
        screen = _RunScreen(read_lines(sys.stdin.fileno()), seat, shell_texts(config), yes)
        session = Session(config, seat, screen)
        database = session.app.services.database
        slug = slug or await database.do(_take_in, folder, Path(name), text)
        screen.aim(database, slug, ledger.digest_of(text))
        return await session.serve() or screen.exit_code


def _take_in(tx: Tx, folder: PlanFolder, file: Path, text: str) -> str:
    """The slug of a plan with this very text, copied in if there is none."""
    for slug in sorted(folder.slugs(), key=lambda slug: slug != file.stem):
        with suppress(Problem):
            if ledger.digest_of(folder.read(slug)) == ledger.digest_of(text):
                return slug
    return folder.create(file.stem, text, lambda slug: ledger.get(tx, slug) is not None)


class _RunScreen(PlainScreen):
    def __init__(self, lines: AsyncIterator[str], seat: Seat, texts: Texts, yes: bool) -> None:
        super().__init__(lines, sys.stdout)
        self._address, self._texts, self._yes = seat.address, texts, yes
        self.exit_code = FAILED

    def aim(self, database: Database, slug: str, digest: str) -> None:
        self._database, self._slug, self._digest = database, slug, digest

    async def show(self, ref: str, message: Outbound) -> None:
        # Buttons are printed only when somebody is there to answer.
        await super().show(ref, replace(message, buttons=(), slot="") if message.buttons else message)

    async def converse(self, channel: TerminalChannel) -> None:
        await channel.settle()
        earlier = await self._database.do(self._newest_run)
        await self._database.do(self._order_card)
        await channel.settle()
        if not (await self._card_is_shown(channel) and await self._is_approved(channel)):
            return
        await channel.submit(tap=channel.buttons[0].data)
        await channel.settle()
        while (run := await self._database.do(self._newest_run)) and run.stage in runs.UNDER_WAY:
            if not await self._answer(channel):
                self._complain("terminal.run_question")
                await channel.submit("/stop")
                await channel.settle()
                return
        if run and not (earlier and earlier.id == run.id):
            self._conclude(run)

    def _order_card(self, tx: Tx) -> None:
        """`/show` would give a plan that has been seen before as bare text, and a finished one without buttons."""
        conversations.change(tx, self._address, language=self._texts.language, language_source="locale")
        jobs.post(tx, self._address, jobs.INBOX, ShowPlan(self._slug))

    def _newest_run(self, tx: Tx) -> Run | None:
        ours = (run for run in runs.of_plan(tx, self._slug) if run.address == self._address)
        return next((run for run in ours if run.purpose is Purpose.RUN), None)

    async def _card_is_shown(self, channel: TerminalChannel) -> bool:
        found = await self._database.do(questions.tapped, channel.buttons[0].data) if channel.buttons else None
        if found and (found[1], found[0].subject.get("digest")) != ("run", self._digest):
            raise Problem("plans.changed", slug=self._slug)
        return bool(found)

    async def _is_approved(self, channel: TerminalChannel) -> bool:
        if self._yes:
            return True
        click.echo(self._texts.plain("terminal.run_ask") + " ", nl=not sys.stdin.isatty(), err=True)
        answer = await anext(self._lines, None)
        yes = ("y", "yes", *self._texts.plain("terminal.run_yes").casefold().split())
        if answer and (answer.casefold() in yes or channel.button_named(answer) == channel.buttons[0]):
            return True
        self._complain("terminal.run_no_answer" if answer is None else "terminal.run_declined")
        return False

    async def _answer(self, channel: TerminalChannel) -> bool:
        if self._yes or not channel.buttons:
            return False
        self.write("  ".join(numbered(channel.buttons)))
        while not (button := channel.button_named(answer := await anext(self._lines, ""))):
            if not (answer and sys.stdin.isatty()):
                return False
            self.write("  ".join(numbered(channel.buttons)))
        await channel.submit(tap=button.data)
        await channel.settle()
        return True

    def _conclude(self, run: Run) -> None:
        unpassed = [entry for entry in run.entries if entry.progress is not Progress.DONE]
        if run.stage is Stage.DONE and not unpassed:
            self.exit_code = 0
        elif run.stage is Stage.DONE and all((e.task, e.progress) == (Task.CHECK, Progress.MANUAL) for e in unpassed):
            self.exit_code = LEFT_TO_A_PERSON
            self._complain("terminal.run_manual")
        elif run.spent:
            self._complain("terminal.run_failed")

    def _complain(self, key: str) -> None:
        click.echo(self._texts.plain(key, slug=self._slug), err=True)
