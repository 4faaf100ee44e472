"""The interactive chat. Finished messages go to the terminal's own scrollback; only the foot is redrawn."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.editor import Actions, Commands, editor, print_above
from bot.channels.terminal.painting import THEMES, Painter
from bot.channels.terminal.seat import save_file
from bot.domain.chat import TERMINAL, File, Kind, Outbound
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.domain.turn import Mode
from bot.domain.waiting import wait_until_set
from bot.i18n.texts import Texts

SPINNER = "|/-\\"
BUSY_LOOK_SECONDS = 0.15
IDLE_LOOK_SECONDS = 2
SECOND_PRESS_SECONDS = 3
LONGEST_PRINTED_LINES = 200
LONGEST_LIVE_CHARACTERS = 20_000  # a longer draft would take too long to paint again and again


@dataclass(frozen=True)
class Footer:
    mode: Mode = Mode.AGENT
    model: str = ""
    language: str = "en"
    yolo: bool = False


@dataclass(frozen=True)
class Lookups:
    """What the screen needs to know from the rest of the bot."""

    footer: Callable[[], Awaitable[Footer]]
    commands: Callable[[Texts], Mapping[str, str]]
    arguments: Callable[[str], Sequence[str]]
    last_question: Callable[[], Awaitable[tuple[str, Outbound] | None]]


class InteractiveScreen(Screen):
    def __init__(self, folder: Path, lookups: Lookups) -> None:
        self._folder, self._lookups = folder, lookups
        self._theme, self._facts = _remembered_theme(folder), Footer()
        self._channel: TerminalChannel
        self._busy, self._changed = False, asyncio.Event()
        self._draft = self._checklist = ""
        self._live: tuple[object, list[str]] = (None, [])
        self._after_status = False
        self._pressed, self._pressed_at = "", 0.0
        actions = Actions(self._send, self._toggle_mode, self._stop, self._cancel, self._leave)
        completer = Commands(self._commands, self._arguments)
        self._editor = editor(folder / "history", completer, actions, self._above, self._footer)

    async def converse(self, channel: TerminalChannel) -> None:
        self._channel, self._facts = channel, await self._lookups.footer()
        self._print(self._painter.markdown(self._texts("terminal.greeting")))
        if question := await self._lookups.last_question():
            await channel.edit(*question)
        with contextlib.suppress(EOFError):  # the terminal has gone
            await self._editor.run_async(lambda: self._start(self._watch()), False, handle_sigint=False)
        await channel.interrupt()

    async def show(self, ref: str, message: Outbound) -> None:
        self._changed.set()
        if message.slot and not message.buttons and not message.file:
            self._checklist = message.text
            return
        status = message.kind is Kind.STATUS
        self._draft = ""
        if not status:
            self._keep_checklist()
        lines = self._painter.markdown(message.text, "dim" if status else "none")
        lines += ["", *self._file(message.file)] if message.file else []
        lines += ["", *self._painter.buttons(message.buttons)] if message.buttons else []
        self._print(lines, status)

    def draft(self, text: str) -> None:
        if text != self._draft:
            self._draft = text
            self._editor.invalidate()

    @property
    def _texts(self) -> Texts:
        return Texts(self._facts.language, TERMINAL)

    @property
    def _painter(self) -> Painter:
        return Painter(self._theme, shutil.get_terminal_size().columns)

    async def _watch(self) -> None:
        while True:
            self._changed.clear()
            try:
                self._busy, self._facts = await self._channel.is_busy(), await self._lookups.footer()
            except Problem:  # the database is away, which the next message will report
                self._busy = False
            if not self._busy:
                self._keep_checklist()
            self._editor.invalidate()
            await wait_until_set(self._changed, BUSY_LOOK_SECONDS if self._busy else IDLE_LOOK_SECONDS)

    def _keep_checklist(self) -> None:
        if text := self._checklist:
            self._checklist = ""
            self._print(self._painter.markdown(text))

    def _print(self, lines: list[str], status: bool = False) -> None:
        gap = [] if status and self._after_status else [""]
        self._after_status = status
        print_above(self._editor, "\n".join([*gap, *lines]) + "\n")

    def _file(self, file: File) -> list[str]:
        path, lines = save_file(file, self._folder), []
        if not path or file.text.count("\n") <= LONGEST_PRINTED_LINES:
            lines = self._painter.markdown(fence(file.text, file.name.rpartition(".")[2].replace("patch", "diff")))
        return lines + (self._painter.line(self._texts.plain("terminal.saved", path=path), "dim") if path else [])

    def _above(self) -> str:
        size, text = shutil.get_terminal_size(), f"{self._checklist}\n\n{self._draft[-LONGEST_LIVE_CHARACTERS:]}"
        if self._live[0] != (text, size):
            self._live = (text, size), self._painter.markdown(text)[-max(size.lines - 6, 1) :]
        return "\n".join(["", *self._live[1], ""]) if self._live[1] else ""

    def _footer(self) -> str:
        texts, footer = self._texts, self._facts
        if self._pressed and time.monotonic() - self._pressed_at < SECOND_PRESS_SECONDS:
            return self._painter.line(texts.plain(self._pressed), "bold")[0]
        hint = texts.plain("terminal.hint_busy" if self._busy else "terminal.hint_idle")
        spinner = SPINNER[int(time.monotonic() / BUSY_LOOK_SECONDS) % len(SPINNER)] if self._busy else ""
        parts = [footer.mode.title(), "yolo" * footer.yolo, footer.model or texts.plain("terminal.no_model"), hint]
        return self._painter.line(f"{' · '.join(filter(None, parts))} {spinner}", "dim")[0]

    def _commands(self) -> Mapping[str, str]:
        own = {"theme": self._texts.plain("terminal.help_theme"), "exit": self._texts.plain("terminal.help_exit")}
        return {**self._lookups.commands(self._texts), **own}

    def _arguments(self, command: str) -> Sequence[str]:
        return list(THEMES) if command == "theme" else self._lookups.arguments(command)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._editor.create_background_task(work)

    def _send(self, text: str) -> None:
        name, _, argument = text.lower().partition(" ")
        if text.lower() in ("/exit", "/quit"):
            self._leave()
        elif name == "/theme":
            self._choose_theme(argument.strip())
        elif button := self._channel.button_named(text):
            self._start(self._submit(button.label, tap=button.data))
        else:
            self._start(self._submit(text, text))

    async def _submit(self, echo: str, text: str = "", tap: str = "") -> None:
        self._busy = True
        if echo:
            self._print(self._painter.line("> " + echo.replace("\n", "\n  "), "bold"))
        try:
            await self._channel.submit(text, tap)
        except Problem as problem:  # it was not stored, so the bot itself will never answer
            self._print(self._painter.markdown(f"{self._texts.tell(problem)}\n{self._texts('terminal.not_sent')}"))
        self._changed.set()

    def _choose_theme(self, name: str) -> None:
        if name in THEMES:
            self._theme = name
            with contextlib.suppress(OSError):  # it still holds for this chat
                (self._folder / "theme").write_text(name)
        self._print(self._painter.markdown(self._texts("terminal.theme", name=self._theme, names=", ".join(THEMES))))

    def _toggle_mode(self) -> None:
        self._start(self._submit("", f"/mode {Mode.AGENT if self._facts.mode is Mode.PLAN else Mode.PLAN}"))

    def _stop(self) -> None:
        if self._busy:
            self._start(self._submit("", "/stop"))

    def _cancel(self) -> None:
        if self._is_second_press("terminal.again_to_leave"):
            self._editor.exit()
        else:
            self._stop()

    def _leave(self) -> None:
        if not self._busy or self._is_second_press("terminal.again_to_stop"):
            self._editor.exit()

    def _is_second_press(self, key: str) -> bool:
        second = key == self._pressed and time.monotonic() - self._pressed_at < SECOND_PRESS_SECONDS
        self._pressed, self._pressed_at = key, time.monotonic()
        return second and not self._editor.is_done


def _remembered_theme(folder: Path) -> str:
    if os.environ.get("NO_COLOR"):
        return "none"
    with contextlib.suppress(OSError, ValueError):
        if (name := (folder / "theme").read_text().strip()) in THEMES:
            return name
    return "light" if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) else "dark"
