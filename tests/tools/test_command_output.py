"""What the model is told of a command."""

import pytest

from tests.fakes.model import call
from tests.fakes.rig import ALWAYS, plan


async def told(bot, command, host=""):
    await bot.say("look", call("run_command", command=command, host=host))
    return bot.last_results[-1]


@pytest.mark.parametrize("host", ["", "web1"])
@pytest.mark.parametrize("mode", ["ask", "agent"])
async def test_errors_stand_where_they_happened(bot, web1, mode, host):
    await bot.start(hosts=web1, permissions=ALWAYS)
    await bot.say(f"/mode {mode}")
    assert await told(bot, "echo 1; echo 2 >&2; echo 3; x=4; echo $x >&2; echo 5", host) == "1\n2\n3\n4\n5"
    first, error, last = (await told(bot, "echo 1; cat /no-such-file; echo 3", host)).splitlines()
    assert (first, "no-such-file" in error, last) == ("1", True, "3")


async def test_a_line_that_loses_its_access_says_so_and_names_the_command_to_blame(bot):
    (bot.workspace / "a").write_text("text\n")
    await bot.start()
    await bot.say("/mode ask")
    text = await told(bot, "sudo -n cat a 2>/dev/null; perl -e 1; echo done")
    assert "without sudo and sockets, because of `perl -e 1`: -e is not listed for perl" in text
    assert "without sockets and privileged reads, because of `perl -e 1`" in await told(bot, "ss -ltnp; perl -e 1")
    assert await told(bot, "cat a; perl -e 1") == "text"
    assert "ran without sockets" in await told(bot, 'x=1; echo $(curl -s "localhost:$x")')
    assert "Write each URL out" in await told(bot, "curl -s 'http://127.0.0.[1-2]:1/'")
    assert "sudo" not in await told(bot, "curl -sS --noproxy '*' http://127.0.0.1:1/")


async def test_a_wait_that_the_sandbox_would_starve_goes_back_to_the_model(bot):
    await bot.start()
    check = {"text": "It answers.", "command": "curl -fsS -H 'node: b' http://localhost:1/", "wait": "30s"}
    plain = check | {"command": "curl -fsS http://localhost:1/"}
    attempts = (plan("fix", bot.counted(), checks=[each]) for each in (check, plain))
    card = (await bot.say("/plan fix it", *attempts)).last
    assert "Check 1: its `wait` would run read-only, without sockets" in bot.last_results[0]
    assert "node: b" not in card.text and "Run now" in card.buttons


async def test_a_denial_amid_the_output_gets_advice_but_one_in_a_log_does_not(bot):
    (bot.workspace / "log").write_text(line := "nginx: 10:02:11 open() failed (13: Permission denied)")
    await bot.start()
    await bot.say("/mode ask")
    assert await told(bot, "cat log") == line
    text = await told(bot, "touch made; echo done")
    assert "This shell is read-only" in text and "touch is not on the allow-list" in text
