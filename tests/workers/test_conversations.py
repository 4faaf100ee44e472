"""Attachments, background commands and rate limits, across workers."""

import asyncio
import json
import re
import time

import pytest

from bot.agent import gate
from bot.bus import outbox, serving
from bot.bus.pacing import Pace
from bot.bus.presence import Presence
from bot.domain.chat import Address
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode, Turn
from bot.store import background, rates
from bot.store.conversations import Conversation
from bot.tools.context import Context
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS
from tests.fakes.waiting import until
from tests.tools.test_code_tools import child_in, is_alive


async def use(worker, tool, **arguments):
    """On this worker, which a message could not be sure to reach."""
    context = Context(worker.app.services, Turn(Address("telegram", "1"), "s", Mode.AGENT, "p", "t"), Conversation("s"))
    return (await gate.run(await gate.examine(ToolCall("1", tool, json.dumps(arguments)), context), context)).text


async def test_an_attachment_is_read_on_another_worker_in_its_own_chat_only(workers):
    a, b = workers
    await a.start()
    log = a.telegram.add_file(b"line\n" * 100_000 + b"the needle\n") | {"file_name": "big.log"}
    await a.say("", "Got it.", document=log)
    await a.stop()
    search = call("grep", path=re.search(r"attachment:\w+", a.model_saw("user"))[0], pattern="needle")
    await (await b.start()).say("search it", search, chat=2)
    assert "the needle" not in b.last_results[-1]
    await b.say("search it", search)
    assert "the needle" in b.last_results[-1]


async def test_a_background_command_is_read_and_stopped_from_another_worker(workers, web1):
    a, b = [await each.start(permissions=ALWAYS, hosts=web1, secrets={"KEY": "hunter2hunter2"}) for each in workers]
    (a.server / "key").write_text("hunter2hunter2\n")
    command = (
        f"cd {a.server}; until test -e go; do sleep 0.1; done; cat key; echo later; sleep 600 & echo $! > pid; wait"
    )
    id = re.search(r"Command (\w+) is running", await use(a, "start_command", host="web1", command=command))[1]
    (a.server / "go").touch()
    child, said = await child_in(a.server / "pid"), ""
    async with asyncio.timeout(60):
        while "later" not in said:
            said += await use(b, "command_output", id=id, wait=0.2)
    assert "hunter2" not in said and "later" not in await use(a, "command_output", id=id) and is_alive(child)
    assert "was stopped" in await use(b, "stop_command", id=id)
    await until(lambda: not is_alive(child))


async def test_a_command_whose_worker_is_gone_is_not_said_to_run_or_to_have_stopped(workers):
    b = await workers[1].start()
    await b.do(background.add, "abc", Address("telegram", "1").key, "make", False)
    await b.do(lambda tx: tx.execute(background.commands.update().values(seen_at=time.time() - 600)).close())
    assert "may still be running" in await use(b, "stop_command", id="abc")
    assert "Stopped" not in (await b.say("/stop")).text


async def test_the_workers_together_keep_to_the_overall_limit(workers):
    a, b = [await each.start(telegram=each.telegram.config(sends_per_second=30)) for each in workers]
    channels = [each.app.chat.channels["telegram"] for each in workers]
    await until(lambda: all(channel.pace.workers == 2 for channel in channels))
    began, chats = time.monotonic(), range(100, 250)
    for chat in chats:
        await (a, b)[chat % 2].do(outbox.say, Address("telegram", str(chat)), "Hello.")
    await a.settle()
    sent = [each.time - began for each in a.telegram.called("sendMessage")]
    assert len(sent) == len(chats) and all(count <= 30 * at + 10 for count, at in enumerate(sent, 1))  # load only helps


@pytest.fixture
async def paces(either_database):
    """Of two workers, with a limit so slow that the time a test takes adds nothing."""
    crew = [Presence(either_database) for _ in range(3)]
    for presence, routes in zip(crew, [["slack"], ["slack", "telegram"], ["terminal"]], strict=True):
        presence.standing = serving.standing("", routes)
        await presence.beat_now()
    pair = [Pace(lambda chat: (1e-4, 8)) for _ in range(2)]
    for pace in pair:
        await pace.exchange(either_database, "slack")
    yield pair
    for presence in crew:
        presence.close()


async def spend(pace, chat):
    waits = [asyncio.create_task(pace.wait(chat)) for _ in range(20)]
    await asyncio.sleep(0)
    return sum(not wait.cancel() for wait in waits)


async def test_a_chats_limit_is_spent_once_whoever_sends(paces, either_database):
    a, b = paces
    assert (await spend(a, "both"), await spend(b, "both")) == (4, 4)
    alone = 0
    for _ in range(8):
        alone += await spend(a, "one")
        for pace in paces:
            await pace.exchange(either_database, "slack")
    assert alone == 7 and not any([await spend(pace, chat) for pace in paces for chat in ("both", "one")])


async def test_an_ordered_wait_holds_for_every_worker(paces, either_database):
    a, b = paces
    a.close("1", 3000)
    for pace in paces:
        await pace.exchange(either_database, "slack")
    assert 2000 < b.closed_for("1") < 3001 and not await spend(b, "1") and not b.take_spare("1")


async def test_a_worker_that_is_alone_writes_nothing(paces, either_database):
    pace = Pace(lambda chat: (1e-4, 8))
    await pace.exchange(either_database, "telegram")
    assert await spend(pace, "1") == 8
    await pace.exchange(either_database, "telegram")
    assert not await either_database.do(rates.read, "telegram")
