import asyncio
import resource
import subprocess

import pytest
from click.testing import CliRunner

from benchmarks.chaos import RUN
from bot.cli.main import main
from tests.fakes.model import Reply
from tests.fakes.waiting import free_port, until


@pytest.fixture
def launch(bot):
    processes = []

    async def launch():
        process = await asyncio.to_thread(
            subprocess.Popen, [*RUN, bot.home / "config.yaml"], stderr=subprocess.PIPE, text=True
        )
        processes.append(process)
        await logged(process, "Ready")
        return process

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


async def logged(process, words):
    assert await asyncio.to_thread(lambda: any(words in line for line in process.stderr))


async def test_one_polls_the_other_takes_over_and_sigterm_drains(bot, launch):
    bot.configure()
    first, second = await launch(), await launch()
    await logged(second, "Standing by")
    first.kill()
    bot.replies[:] = [Reply("Finished.", delay=0.5)]
    bot.telegram.say("hello")
    await until(lambda: bot.model.requests)
    second.terminate()
    assert await asyncio.to_thread(second.wait, 30) == 0
    assert bot.chat().text == "Finished."
    assert all(call.status != 409 for call in bot.telegram.calls)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
async def test_with_no_room_to_write_no_message_is_confirmed(bot, launch):
    bot.configure()
    process = await launch()
    await until(lambda: bot.telegram.listening)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    bot.telegram.say("hello")
    await logged(process, "free space")
    polls = len(bot.telegram.called("getUpdates"))
    await until(lambda: len(bot.telegram.called("getUpdates")) > polls)
    assert bot.telegram.pending and not bot.chat()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await until(lambda: bot.chat() and not bot.telegram.pending)


@pytest.mark.parametrize(
    ("database", "words"),
    [("", "is damaged"), ("mysql://x", "must look like"), ("postgresql://u:hunter22@127.0.0.1:{}/x", "Can't use")],
)
async def test_a_failed_start_is_one_line(bot, database, words):
    (bot.home / "state").mkdir()
    (bot.home / "state/planbot.db").write_bytes(b"junk" * 2000)
    config = bot.configure(database=database.format(free_port()))
    result = await asyncio.to_thread(CliRunner().invoke, main, ["run", "--config", config])
    assert result.exit_code == 1 and words in result.output
    assert len(result.output.splitlines()) == 1 and "hunter22" not in result.output
