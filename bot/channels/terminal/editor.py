"""The foot of the interactive chat: what is under way, the input with its keys, and the footer."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.containers import AnyContainer
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from bot.channels.terminal.text import harmless

ESCAPE_SECONDS = 0.1  # how long Esc waits to see whether it began Alt+Enter or an arrow key

_STYLE = {
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default fg:default",
    "completion-menu.meta.completion.current": "bg:default fg:default",
}


@dataclass(frozen=True)
class Actions:
    send: Callable[[str], None]
    toggle_mode: Callable[[], None]
    stop: Callable[[], None]
    cancel: Callable[[], None]  # Ctrl-C with nothing typed
    leave: Callable[[], None]


class Commands(Completer):
    """`commands` gives each name with its line of help, and `arguments` what may follow a name."""

    def __init__(self, commands: Callable[[], Mapping[str, str]], arguments: Callable[[str], Sequence[str]]) -> None:
        self._commands, self._arguments = commands, arguments

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if not (found := re.fullmatch(r"/([\w-]*)(?: +(\S*))?", document.text_before_cursor)):
            return
        begun = found[1] if found[2] is None else found[2]
        words = self._commands() if found[2] is None else dict.fromkeys(self._arguments(found[1].lower()), "")
        for word, meaning in words.items():
            if word.lower().startswith(begun.lower()):
                yield Completion(harmless(word), -len(begun), display_meta=harmless(meaning))


def editor(
    history: Path, completer: Completer, actions: Actions, above: Callable[[], str], footer: Callable[[], str]
) -> Application[None]:
    """`above` and `footer` give painted lines."""
    history.touch(0o600)
    buffer = Buffer(ThreadedCompleter(completer), history=FileHistory(history), complete_while_typing=True)
    search = SearchToolbar()
    field = Window(
        BufferControl(buffer, search_buffer_control=search.control, preview_search=True),
        wrap_lines=True,
        dont_extend_height=True,
        get_line_prefix=lambda line, wraps: "  " if line or wraps else [("bold", "> ")],
    )
    parts: list[AnyContainer] = [
        Window(FormattedTextControl(lambda: ANSI(above())), dont_extend_height=True),
        field,
        search,
        CompletionsMenu(max_height=8),
        ConditionalContainer(Window(FormattedTextControl(lambda: ANSI(footer())), height=1), ~has_completions),
    ]
    application: Application[None] = Application(
        Layout(HSplit(parts), field),
        Style.from_dict(_STYLE),
        key_bindings=_keys(buffer, actions),
        erase_when_done=True,
        min_redraw_interval=0.02,
    )
    application.ttimeoutlen = application.timeoutlen = ESCAPE_SECONDS
    return application


def print_above(application: Application[None], text: str) -> None:
    """prompt_toolkit's own way leaves raw mode to print, which garbles whatever is typed at that moment."""
    if application.is_running:
        application.renderer.erase()
        application.output.enable_bracketed_paste()
    application.output.write_raw(text)
    application.output.flush()
    application.invalidate()


def _keys(buffer: Buffer, actions: Actions) -> KeyBindings:
    def enter(_: KeyPressEvent) -> None:
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif text := buffer.text.strip():
            buffer.reset(append_to_history=True)
            actions.send(text)

    keys, typing = KeyBindings(), has_focus(buffer)
    keys.add("enter", filter=typing)(enter)
    keys.add("escape", "enter", filter=typing)(lambda _: buffer.insert_text("\n"))
    keys.add("c-j", filter=typing)(lambda _: buffer.insert_text("\n"))
    keys.add("s-tab", filter=typing & ~has_completions)(lambda _: actions.toggle_mode())
    keys.add("escape", filter=typing & ~has_completions)(lambda _: actions.stop())
    keys.add("escape", filter=typing & has_completions)(lambda _: buffer.cancel_completion())
    keys.add("c-c", filter=typing)(lambda _: buffer.reset() if buffer.text else actions.cancel())
    keys.add("c-d", filter=typing & Condition(lambda: not buffer.text))(lambda _: actions.leave())
    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    return keys
