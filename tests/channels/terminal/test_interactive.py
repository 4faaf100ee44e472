import asyncio
import io

from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output.plain_text import PlainTextOutput

from bot.channels.terminal.channel import TerminalChannel
from bot.channels.terminal.interactive import Footer, InteractiveScreen, Lookups
from bot.channels.terminal.seat import take_seat
from bot.domain.problem import Problem
from tests.fakes.waiting import until


class FullDisk:
    async def receive(self, messages):
        raise Problem("store.unavailable", place="planbot.db", reason="disk full")


async def test_a_message_that_cannot_be_stored_is_reported_and_the_chat_stays_open(tmp_path):
    output = io.StringIO()
    lookups = Lookups(lambda: asyncio.sleep(0, Footer()), lambda texts: {}, lambda name: [], lambda: asyncio.sleep(0))
    with take_seat(tmp_path) as seat, create_pipe_input() as keys, create_app_session(keys, PlainTextOutput(output)):
        channel = TerminalChannel(seat, InteractiveScreen(seat.folder, lookups), lambda: asyncio.sleep(0, False))
        chat = asyncio.create_task(channel.listen(FullDisk()))
        keys.send_text("hello\r")
        await until(lambda: "was not sent" in output.getvalue(), explain=output.getvalue)
        assert ("disk full" in output.getvalue(), chat.done()) == (True, False)
        keys.send_text("\x03\x03")
        await chat
