"""`planbot chat`: the bot with a terminal as its only channel, and the screen that suits that terminal."""

import asyncio
import contextlib
import io
import os
import signal
import sys
from collections.abc import Callable

from sqlalchemy import select

from bot.app import App
from bot.approvals.record import CARD
from bot.bus import questions
from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.piped import JsonScreen, PlainScreen, read_lines
from bot.channels.terminal.seat import Seat, take_seat
from bot.cli.model import tell_about_model, with_model
from bot.config.schema import Config
from bot.conversation import language
from bot.conversation.commands.modes import CHOSEN
from bot.conversation.commands.registry import COMMANDS
from bot.domain.chat import Address, Outbound
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.i18n.texts import Texts
from bot.skills.catalog import MODE_SKILLS
from bot.store import conversations
from bot.store.schema import Tx, load
from bot.store.tables import slots
from bot.telemetry import logs

LONGEST_LOG_BYTES = 5_000_000


class Session:
    def __init__(self, config: Config, seat: Seat, screen: Screen) -> None:
        self.channel = TerminalChannel(seat, screen, lambda: self.app.is_busy(seat.address))
        self.app: App = App(config, [self.channel])
        log = seat.folder / "planbot.log"
        if log.exists() and log.stat().st_size > LONGEST_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        logs.set_up(config.telemetry, self.app.services.masker.mask, log)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")

    async def serve(self) -> int:
        """Returns an exit code. Ctrl-C stops the work in hand; after any other signal it waits for the next start."""
        loop, leave, code = asyncio.get_running_loop(), asyncio.Event(), 0
        stopping: list[asyncio.Task[None]] = []

        def signalled(number: int) -> None:
            nonlocal code
            code = 128 + number
            if number == signal.SIGINT and not stopping:
                stopping.append(asyncio.create_task(self._stop(leave)))
            else:
                leave.set()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, signalled, number)
        await self.app.serve(leave)
        return code

    async def _stop(self, leave: asyncio.Event) -> None:
        try:
            await self.channel.interrupt()
        finally:
            leave.set()


async def chat(config: Config, as_json: bool) -> int:
    at_keyboard = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    with take_seat(config.state_dir) as seat:
        settled = await with_model(config, interactive=at_keyboard)
        if not (config.model or config.models):
            tell_about_model(settled)
        screen: Screen
        if at_keyboard and os.environ.get("TERM") != "dumb":
            screen = _interactive(lambda: session.app, seat)
        else:
            screen = (JsonScreen if as_json else PlainScreen)(read_lines(sys.stdin.fileno()), sys.stdout)
        session = Session(settled, seat, screen)
        return await session.serve()


def _interactive(app: Callable[[], App], seat: Seat) -> Screen:
    from bot.channels.terminal.interactive import Footer, InteractiveScreen, Lookups

    async def footer() -> Footer:
        services, model = app().services, ""
        now = await services.database.do(conversations.get, seat.address)
        with contextlib.suppress(Problem):  # the next turn reports it
            model = services.roster.get(now.mode.value, now.model).name
        spoken = now.language if now.language_source else language.for_stranger(seat.sender, services.config)
        return Footer(now.mode, model, spoken, bool(now.yolo))

    def commands(texts: Texts) -> dict[str, str]:
        catalog = app().services.catalog
        own = dict.fromkeys(sorted({*catalog.skills(), *catalog.prompts()} - set(MODE_SKILLS)), "")
        built_in = {name: texts.plain(f"commands.{name}") for name in COMMANDS}
        return {**built_in, **own} | built_in

    def arguments(name: str) -> list[str]:
        if name == "run" or (name in COMMANDS and COMMANDS[name].takes == "slug"):
            with contextlib.suppress(Problem):
                return (app().chat.folder.runbooks if name == "run" else app().chat.folder).slugs()
        words = {"mode": CHOSEN, "model": app().services.roster.names, "language": shipped()}
        return list(words.get(name, ()))

    lookups = Lookups(footer, commands, arguments, lambda: app().services.database.do(_last_question, seat.address))
    return InteractiveScreen(seat.folder, lookups)


def _last_question(tx: Tx, address: Address) -> tuple[str, Outbound] | None:
    """What was left unanswered when this terminal was last open. A plan's card comes back whole with `/show`."""
    question = questions.latest(tx, address)
    if not question or question.kind == CARD:
        return None
    row = tx.execute(select(slots).filter_by(conversation=address.key, slot=question.slot)).first()
    return (row.ref, load(Outbound, row.shown)) if row and row.ref else None
