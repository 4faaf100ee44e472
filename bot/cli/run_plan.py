"""`planbot plans run`: the same card as in a chat, and the same service behind it."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click

from bot.approvals.rights import Actor
from bot.bus import jobs, outbox
from bot.channels.terminal.channel import TerminalChannel
from bot.channels.terminal.piped import PlainScreen, read_lines
from bot.channels.terminal.seat import Seat, take_seat
from bot.channels.terminal.text import numbered
from bot.cli.chat import Session
from bot.cli.model import shell_texts, with_model
from bot.config.schema import Config
from bot.conversation import sharing, sources
from bot.conversation.cards import read_plan
from bot.conversation.request import ChatServices
from bot.conversation.sources import Source
from bot.domain.chat import Outbound
from bot.domain.problem import Problem
from bot.domain.work import ShowPlan
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.folder import PlanFolder, read_plan_file
from bot.plans.format.parameters import check_value, with_values
from bot.plans.format.parse import parse
from bot.plans.format.plan import Parameter
from bot.plans.unrolling import check_names
from bot.runs import journal
from bot.runs.run import UNDER_WAY, Progress, Run
from bot.runs.spec import Spec
from bot.store import conversations
from bot.store.schema import Tx
from bot.store.tables import RunState

FAILED = 1
LEFT_TO_A_PERSON = 3


async def run_plan(config: Config, name: str, yes: bool, given: Mapping[str, str] | None = None) -> int:
    if config.database:
        await asyncio.to_thread(sharing.refresh_folders, config)
    source, texts, values = _source(PlanFolder(config.workspace), name), shell_texts(config), dict(given or {})
    check_names(plan := parse(with_values(source.text, values)))
    for parameter in (each for each in plan.parameters if each.given is None):
        if yes or not sys.stdin.isatty():
            raise Problem("terminal.missing_value", name=parameter.name, option=f"--set {parameter.name}=…")
        values[parameter.name] = _ask(parameter, texts)
    if any(step.action is None for step in plan.steps):
        config = await with_model(config, interactive=False)
    with take_seat(config.state_dir, "run") as seat:
        screen = _RunScreen(seat, texts, yes)
        session = Session(config, seat, screen)
        screen.chat = chat = session.app.chat
        filled = await sources.fill(chat, source, values)
        slug = await chat.services.database.do(sources.take_in, chat, screen.actor(), filled)
        screen.spec = (await read_plan(chat, slug)).spec
        if screen.spec.text_digest != ledger.digest_of(filled.text):
            raise Problem("plans.changed", slug=slug)
        return await session.serve() or screen.exit_code


def _source(plans: PlanFolder, name: str) -> Source:
    is_file = os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112
    file = Path(os.path.realpath(name)) if is_file and Path(name).is_file() else Path(name)  # a pipe has no real path
    for folder in (plans.runbooks, plans):
        # A path that leads nowhere must not run a plan of the same name, which holds the values of its last run.
        is_meant = is_file or "/" not in name or file.parent.name == folder.kind
        if is_meant and (found := folder.resolve(str(file.absolute()) if is_file else name)):
            return Source.saved(folder, found)
    if not is_file:
        raise Problem("terminal.no_such_plan", name=name)
    return Source(file, str(file), read_plan_file(file))


def _ask(parameter: Parameter, texts: Texts) -> str:
    hint = "; ".join(filter(None, [parameter.about, ", ".join(parameter.choices)]))
    while True:
        value: str = click.prompt(f"{parameter.name} ({hint})" if hint else parameter.name, err=True).strip()
        try:
            check_value(parameter, value)
        except Problem as fault:
            click.echo(texts.tell_plain(fault), err=True)
        else:
            return value


class _RunScreen(PlainScreen):
    chat: ChatServices
    spec: Spec

    def __init__(self, seat: Seat, texts: Texts, yes: bool) -> None:
        super().__init__(read_lines(sys.stdin.fileno()), sys.stdout)
        self._seat, self._texts, self._yes = seat, texts, yes
        self.exit_code = FAILED

    async def show(self, ref: str, message: Outbound) -> None:
        # Buttons are printed only when somebody is there to answer.
        await super().show(ref, replace(message, buttons=(), slot="") if message.buttons else message)

    async def converse(self, channel: TerminalChannel) -> None:
        do = self.chat.services.database.do
        await channel.settle()
        await do(self._order_card)
        await channel.settle()
        if not (channel.buttons and await self._is_approved(channel)):
            return
        started = await do(self._start)
        await channel.settle()
        while started and (run := await do(journal.get, started)).state in UNDER_WAY:
            if not await self._answer(channel):
                self._complain("terminal.run_question")
                await do(self.chat.runs.stop, self.actor(), self.spec.slug)
                await channel.settle()
                return
        if started:
            self._conclude(run)

    def actor(self) -> Actor:
        person = self.chat.people.admit(self._seat.sender)
        assert person  # whoever is at a terminal is admitted
        return Actor(person, self._seat.address, self._texts.language, time.time(), time.time())

    def _order_card(self, tx: Tx) -> None:
        """`/show` would give a plan that has been seen before as bare text, and a finished one without buttons."""
        conversations.change(tx, self._seat.address, language=self._texts.language, language_source="locale")
        jobs.post(tx, self._seat.address, jobs.INBOX, ShowPlan(self.spec.slug))

    def _start(self, tx: Tx) -> int | None:
        """The run's id, if one was started."""
        runs, actor, slug = self.chat.runs, self.actor(), self.spec.slug
        if runs.adopt(tx, slug, actor.address):
            return None
        if runs.approve(tx, actor, self.spec):
            return runs.start(tx, actor, self.spec)
        outbox.say(tx, actor.address, self._texts("chat.second_approver", slug=slug))
        return None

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
        unpassed = {entry.progress for entry in run.entries} - {Progress.DONE, Progress.UNCHANGED}
        if run.state is RunState.DONE and not unpassed:
            self.exit_code = 0
        elif run.state is RunState.DONE and unpassed == {Progress.MANUAL}:
            self.exit_code = LEFT_TO_A_PERSON
            self._complain("terminal.run_manual")
        elif run.spent:
            self._complain("terminal.run_failed")

    def _complain(self, key: str) -> None:
        click.echo(self._texts.plain(key, slug=self.spec.slug), err=True)
