import io
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.document import Document

from bot.app import App
from bot.channels.terminal.channel import TerminalChannel
from bot.channels.terminal.editor import Commands
from bot.channels.terminal.painting import Painter
from bot.channels.terminal.piped import PlainScreen
from bot.channels.terminal.seat import save_file, take_seat
from bot.channels.terminal.text import unescaped
from bot.config.load import load_config
from bot.domain.chat import Address, Button, File, Kind, Outbound
from bot.domain.markdown import code, escape, fence
from tests.fakes.waiting import until

HERE = Address("terminal", "me-1")
CARD = Outbound(HERE, "Card", (Button("Run now", "q:0"), Button("Save", "q:1")), slot="q")


class Rig:
    def __init__(self, seat):
        self.output, self.received = io.StringIO(), []
        self.channel = TerminalChannel(seat, PlainScreen(self._no_lines(), self.output), self._is_busy)

    async def _no_lines(self):
        yield ""

    async def _is_busy(self):
        return False

    async def receive(self, messages):
        self.received += messages

    async def tap_of(self, line):
        await self.channel.say(line)
        return self.received[-1].tap


@pytest.fixture
async def rig(tmp_path):
    with take_seat(tmp_path) as seat:
        rig = Rig(seat)
        await rig.channel.listen(rig)
        yield rig


def test_two_terminals_never_share_a_conversation_and_a_freed_one_is_taken_again(tmp_path):
    with take_seat(tmp_path) as first, take_seat(tmp_path) as second, take_seat(tmp_path, "run") as run:
        assert len({seat.address.route for seat in (first, second, run)}) == 3
    with take_seat(tmp_path) as again:
        assert again.address == first.address


@pytest.mark.parametrize(
    ("line", "tap"), [("1", "q:0"), (" run  NOW ", "q:0"), ("[2]", "q:1"), ("3", ""), ("0", ""), ("1 more thing", "")]
)
async def test_only_a_bare_number_or_label_taps(rig, line, tap):
    await rig.channel.send(CARD)
    await rig.channel.send(Outbound(HERE, "Looking", kind=Kind.STATUS))
    assert await rig.tap_of(line) == tap


@pytest.mark.parametrize("then", ["reply", "closing", "own words"])
async def test_a_number_is_no_tap_once_the_talk_has_moved_on(rig, then):
    ref = await rig.channel.send(CARD)
    if then == "reply":
        await rig.channel.send(Outbound(HERE, "How many workers?"))
    elif then == "closing":
        await rig.channel.remove_buttons(ref, CARD)
    else:
        await rig.channel.say("use another port")
    assert await rig.tap_of("1") == ""


async def test_a_checklist_prints_only_what_changed_and_a_file_is_printed(rig):
    ref = await rig.channel.send(Outbound(HERE, "0 of 2\n\n- a: running\n- b: waiting", slot="run"))
    await rig.channel.edit(ref, Outbound(HERE, "1 of 2\n\n- a: done\n- b: waiting", slot="run"))
    await rig.channel.send(Outbound(HERE, "Receipt", file=File("r.md", "all\x1b[2J\n")))
    expected = "0 of 2\n\n- a: running\n- b: waiting\n- a: done\n\nReceipt\n\n--- r.md ---\nall\\x1b[2J\n---\n\n"
    assert rig.output.getvalue() == expected


def test_code_keeps_every_character_and_prose_loses_its_escapes():
    command = r"find . -name \*.log -exec rm {} \; # <b> &amp; [x](y)"
    text = f"{escape('a * <b> [c]')} {code(command)}\n\n{fence(command, 'sh')}"
    for shown in (unescaped(text), "\n".join(Painter("none", 200).markdown(text))):
        assert shown.count(command) == 2
        assert "a * <b> [c]" in shown


def test_nothing_is_cut_off_on_a_narrow_screen():
    long = "q" * 200
    text = f"{fence(long, 'sh')}\n\n{fence('+' + long, 'diff')}\n\n|a|\n|-|\n|{long}|\n\n<!-- {long} -->\n\n# {long}"
    assert "".join(Painter("dark", 30).markdown(text)).count("q") == 1000


def test_a_diff_is_coloured_unless_the_theme_has_no_colour():
    diff = fence("-old\n+new", "diff")
    assert Painter("dark", 80).markdown(diff) == ["  \x1b[31m-old\x1b[0m", "  \x1b[32m+new\x1b[0m"]
    assert Painter("none", 80).markdown(diff) == ["  -old", "  +new"]


PIECES = ["\x1b]52;c;", "\x9b", "\r", "\x08", "\u202e", "&#x202e;", "&#13;", "```", "`", "\n", "[a](", ")", "|", "> "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_no_control_character_reaches_the_terminal(text):
    painted = re.sub(r"\x1b\[[\d;]*m", "", "".join(Painter("dark", 40).markdown(text)))
    assert [each for each in painted if unicodedata.category(each) == "Cc" or each == "\u202e"] == []


def test_a_saved_file_stays_in_its_folder_and_replaces_no_other(tmp_path):
    first, second = (save_file(File("../../x.md", text), tmp_path) for text in ("one", "two"))
    assert (first.parent, first.read_text(), second.read_text()) == (tmp_path / "files", "one", "two")


@pytest.mark.parametrize(("typed", "offered"), [("/sh", ["show"]), ("/show m", ["move"]), ("see /sh", [])])
def test_commands_and_slugs_are_completed(typed, offered):
    completer = Commands(lambda: {"show": "", "plan": ""}, lambda name: ["move", "undo"] if name == "show" else [])
    assert [each.text for each in completer.get_completions(Document(typed), None)] == offered


async def test_a_terminal_is_not_suggested_as_the_chat_for_alerts(bot):
    with take_seat(bot.home / "state") as seat:
        terminal = Rig(seat)
        app = App(load_config(bot.configure(language="en")), [terminal.channel])
        async with app.running():
            await terminal.channel.listen(app.reception)
            await terminal.channel.say("/incidents")
            await until(lambda: "incident" in terminal.output.getvalue())
    assert terminal.output.getvalue().strip() == "There has been no incident yet."


async def test_a_platforms_chat_is_suggested_for_alerts(bot):
    await bot.start()
    assert "with the chat telegram:1 under" in (await bot.say("/incidents")).text
