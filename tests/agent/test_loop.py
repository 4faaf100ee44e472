import contextlib
import json
from pathlib import Path

import pytest

from bot.domain.transcript import Usage
from bot.models.history import NO_RESULT
from tests.fakes.model import FakeModel, Reply, call
from tests.fakes.rig import ALWAYS, plan
from tests.fakes.waiting import until


async def test_malformed_calls_never_block_the_ones_behind_them(bot):
    (bot.workspace / "a").write_text("content")
    await bot.start()
    calls = [("no_such_tool", {}), ("read_file", '{"path": "a'), ("read_file", {"path": "a", "hots": "web1"})]
    await bot.say(
        "read", Reply(calls=[*calls, ("read_file", {"path": "a", "host": "web9"}), ("read_file", {"path": "a"})])
    )
    hints = ["no tool", "not a valid JSON", "hots", "no host web9", "content"]
    assert [hint in result for hint, result in zip(hints, bot.last_results, strict=True)] == [True] * 5


async def test_reads_in_one_batch_run_side_by_side(bot):
    await bot.start()
    await bot.say("/ask")
    await bot.say("/hosts")
    first, second = (f"until test -e {bot.server}/go; do sleep {pause}; done; echo {pause}" for pause in (0.2, 0.2501))
    bot.replies[:] = [Reply(calls=[("run_command", {"command": first}), ("run_command", {"command": second})])]
    bot.telegram.say("look")
    await until(lambda: b"sleep\x000.2501\x00" in command_lines())
    (bot.server / "go").touch()
    await bot.settle()
    assert bot.last_results == ["0.2", "0.2501"]


def command_lines():
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            yield file.read_bytes()


async def test_a_call_written_as_text_passes_the_gate_and_a_quoted_one_is_not_run(bot):
    await bot.start(model=bot.model.config(tool_protocol="text"))
    block = (
        f"```tool_call\n{json.dumps({'name': 'run_command', 'arguments': {'command': bot.counted()['command']}})}\n```"
    )
    bot.side_replies[:] = [block, f"For example:\n````\n{block}\n````\nThat is how a call looks."]
    assert (await bot.say("count")).last.buttons[0] == "Allow"
    assert not (await bot.say("how does a call look?")).last.buttons
    assert bot.count() == 0


async def test_empty_replies_end_in_a_clear_error(bot):
    await bot.start()
    assert "empty or cut off" in (await bot.say("list my files", "", "", "", "too late")).text


async def test_a_cut_off_call_never_runs(bot):
    await bot.start(permissions=ALWAYS)
    cut = Reply(calls=[("write_file", {"path": "report", "content": "half"})], cut_off=True)
    assert "no cut-off call ran" in (await bot.say("write the full report", *[cut] * 9)).text
    assert (len(bot.model.requests), (bot.workspace / "report").exists()) == (3, False)


async def test_one_budget_covers_a_task_and_its_subagents(bot):
    await bot.start(limits={"task_tokens": 1000})
    bot.subagent_replies[:] = [Reply("Found.", usage=Usage(500, 0), delay=0.3)] * 2
    said = await bot.say(
        "/plan report", Reply(calls=[("spawn_subagent", {"task": f"Part {n}"}) for n in (1, 2)]), "Waiting."
    )
    assert "budget of tokens (1000)" in said.last.text
    assert (await bot.say("another task", "Fine.")).text == "Fine."


async def test_the_daily_cap_is_each_persons_own(bot):
    await bot.start(limits={"daily_tokens": 100}, model=bot.model.config(price={"input": 1000, "output": 1000}))
    await bot.say("hello")
    assert "today's tokens" in (await bot.say("hello")).text
    assert "110 tokens, $0.11" in (await bot.say("/status")).text
    assert (await bot.say("hello", "Hi.", chat=2)).text == "Hi."


async def test_a_loop_is_warned_about_and_then_ended(bot):
    await bot.start()
    assert "keeps repeating list_dir" in (await bot.say("look", *[call("list_dir")] * 20)).text
    assert "same call before" in bot.last_results[-1]
    assert len(bot.model.requests) == 5


async def test_at_the_round_limit_the_bot_says_where_it_stands(bot):
    await bot.start(limits={"rounds": 2})
    text = (await bot.say("look", *(call("list_dir", path=f"d{n}") for n in range(5)))).text
    assert "limit of rounds (2)" in text
    assert "d1" in text


async def test_a_model_that_is_down_gives_one_sentence_or_the_fallback_answers(bot):
    await bot.start()
    said = await bot.say("hello", *[Reply(status=503)] * 10)
    assert len(said) == 1
    assert "Try again" in said.text
    async with FakeModel(lambda request: "From the spare.") as spare:
        await bot.restart(models={"spare": spare.config("anthropic")}, roles={"fallback": "spare"})
        assert (await bot.say("hello", *[Reply(status=503)] * 10)).text == "From the spare."


async def test_a_very_long_reply_comes_as_a_file(bot):
    await bot.start()
    text = "word " * 5000
    assert ("reply.md", text.strip()) in [message.file for message in await bot.say("everything", text)]


@pytest.mark.parametrize("provider", ["openai-compatible", "openai", "anthropic", "ollama", "deepseek", "mistral"])
@pytest.mark.sampled(one_in=3)
async def test_strict_providers_accept_every_request_through_a_switch_stop_crash_and_compaction(bot, provider):
    (bot.workspace / "big").write_text("".join(f"line {number} of a long file\n" for number in range(400)))
    await bot.start(model=bot.model.config(provider, context_tokens=12_000, thinking="low"), permissions=ALWAYS)

    def three_calls(name):
        slow = ("run_command", {"command": f"{bot.counted(name)['command']}; sleep 60"})
        return Reply(thinking="Hm.", calls=[("list_dir", {}), slow, ("list_dir", {})])

    switch = Reply(thinking="Hm.", calls=[("enter_plan_mode", {}), ("list_dir", {})])
    await bot.say("plan first", switch, Reply(thinking="Hm.", calls=plan("record", bot.counted()).calls))
    await bot.say("/reject")
    for name, interrupt in (("stop", lambda: bot.say("/stop")), ("crash", bot.restart)):
        bot.replies[:] = [three_calls(name)]
        bot.telegram.say("do three things")
        await until(lambda name=name: bot.count(name))
        await interrupt()
        await bot.settle()
    reads = [Reply(thinking="Hm.", calls=[("read_file", {"path": "big", "offset": n})] * 3) for n in (1, 2, 3)]
    bot.side_replies[:] = ["Earlier things."] * 9
    assert (await bot.say("NEWEST: read it all", *reads, "Read.")).last.text == "Read."
    last = "\n".join(bot.model.requests[-1].texts())
    assert "Earlier things." in last
    assert "NEWEST" in last
    assert (bot.model.rejected, bot.count("stop"), bot.count("crash")) == ([], 1, 1)
    assert NO_RESULT not in bot.model_saw("tool")
