"""Each request starts with the one before it, and the model still learns what has changed."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.fakes.model import Reply, call
from tests.fakes.rig import plan


def as_cached(request):
    """In the order in which a provider reads it."""
    body = request.body
    parts = [body["tools"], body.get("system"), body.get("instructions"), *body.get("messages", body.get("input"))]
    return "".join(json.dumps(part, sort_keys=True) for part in parts)


@pytest.mark.parametrize("provider", ["anthropic", "mistral"])
@pytest.mark.sampled(one_in=2)
async def test_thirty_turns_of_planning_repeat_each_request_in_the_next(bot, provider):
    def revision(number, tool="update_plan"):
        steps = [bot.counted(f"step-{number}-{step}") for step in range(3)]
        return replace(plan("record", *steps, tool=tool), thinking="Three steps will do.")

    (bot.workspace / "shop.ini").write_text("port = 8080\n")
    look = Reply(thinking="Look first.", calls=[("read_file", {"path": "shop.ini"}), ("list_dir", {})])
    await bot.start(model=bot.model.config(provider))
    await bot.say("/plan record a run", look, revision(0, "create_plan"))
    for number in range(1, 30):
        if number % 3:
            await bot.say(f"what does step {number % 3} of it do?", *[look] * (number % 3 - 1), "It records the run.")
        else:
            assert (await bot.say(f"please use the name step-{number} for the files", revision(number))).last.buttons
    assert "revision 10" in bot.model_saw("user") and not bot.model.rejected

    sent = [as_cached(request) for request in bot.model.requests if request.tool_names]
    assert len(sent) > 30 and all(later.startswith(earlier) for earlier, later in pairwise(sent))
    shares = [len(earlier) / len(later) for earlier, later in pairwise(sent)]
    print(f"{provider}: {len(sent)} requests, mean {sum(shares) / len(shares):.1%}, least {min(shares):.1%}")
    assert sum(shares) / len(shares) > 0.9


async def test_the_plan_is_told_once_and_again_after_an_edit_or_a_compaction(bot):
    def times_told(text):
        return "".join(bot.model.requests[-1].texts("user")).count(text)

    await bot.start()
    await bot.propose()
    await bot.say("what does the first step do?")
    await bot.restart()
    await bot.say("what does the second step do?")
    assert times_told(bot.counted()["command"]) == 1 and "record" not in bot.model.requests[-1].system
    await bot.say("please drop the second step", plan("record", bot.counted("edited"), tool="update_plan"))
    await bot.say("what does it do now?")
    assert "revision 2" in bot.model.requests[-1].last_user and times_told(bot.counted("edited")["command"]) == 1
    bot.side_replies[:] = ["A summary that forgets the plan."]
    await bot.say("/compact")
    await bot.say("what does it do, once more?")
    assert (times_told(bot.counted()["command"]), times_told(bot.counted("edited")["command"])) == (0, 1)


async def test_to_dos_are_told_as_they_change(bot):
    def todos(status):
        return call("update_todos", todos=[{"text": "Mend the shop.", "status": status}])

    await bot.start()
    await bot.say("mend it", call("load_tools", family="todos"), todos("pending"), todos("done"))
    *_, opened, closed = bot.last_results
    assert "To do: Mend the shop." in opened and "Nothing is left to do." in closed
    assert len({request.system for request in bot.model.requests[1:]}) == 1
