"""Looking back at what changed."""

import pytest

from bot.store import audit
from tests.fakes.fleet import fleet
from tests.fakes.model import call
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import until

ROLLOUT = """# Roll out
## Postup
1. Mark.
```sh host=web waves=all
echo {{host:name}} > {{host:dir}}/mark
```
```sh undo
rm {{host:dir}}/mark
```
2. Try.
```sh host=web
test ! -e {{host:dir}}/bad
```
## Ověření
- Look.
```sh
true
```
"""


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path / "ssh") as server:
        yield server


async def test_a_rollout_is_a_few_lines_and_the_rest_is_a_file(bot, sshd):
    await bot.start(**fleet(sshd, bot.server, 4))
    (bot.server / "web4/bad").touch()
    (bot.workspace / "runbooks").mkdir()
    (bot.workspace / "runbooks/roll.md").write_text(ROLLOUT)
    card = (await bot.say("/run roll")).last
    assert "has not run yet" in (await bot.say("/record")).text
    await bot.tap(card, "Run now")
    name, record = (await bot.say("/record roll")).file
    assert (name, record.count("\nStep 2")) == ("roll-record.md", 4)
    await bot.say("/undo roll")

    said = await bot.say("/history WEB 2w")
    order = ["Undo of roll", "Approved by User1", "web1–web4: done", "web4: failed"]
    assert sorted(order, key=said.text.index) == order
    assert said.file[1].count("/mark`") == 8
    one = (await bot.say("/history 12h web2")).text
    assert ("web2: done" in one, "web4" in one) == (True, False)
    changes = [each["details"] for each in await bot.do(audit.entries, host="web4") if each["event"] == "change"]
    assert [(each["purpose"], each["outcome"]) for each in changes] == [
        ("run", "done"),
        ("run", "failed"),
        ("undo", "done"),
    ]
    assert changes[0]["approvers"] == ["telegram:1"]
    assert "No changes" in (await bot.say("/history lb1")).text
    assert "web9" in (await bot.say("/history web9")).text
    assert "period" in (await bot.say("/history web1 last week")).text

    await bot.say(
        "/plan what failed?", call("load_tools", name="history"), call("change_history", host="web4"), "That."
    )
    assert "web4: **failed**" in bot.last_results[-1]


async def test_agent_mode_changes_show_who_allowed_them(bot, web1):
    await bot.start(hosts=web1, telegram=bot.telegram.config(approvers=[2]))
    change = call("run_command", host="web1", command=bot.counted()["command"])
    await bot.tap((await bot.say("@ourbot do it", change, chat=-5, user=1)).last, "Allow", user=2)
    text = (await bot.say("/history web1")).text
    assert "Agent mode, for User1. Approved by User2." in text
    assert text.count("echo x") == text.count("web1: done") == 1


async def test_secrets_are_masked_old_changes_left_out_and_many_go_to_the_file(bot):
    await bot.start()

    def fill(tx):
        about = {"purpose": "run", "approvers": ["ann"], "outcome": "done", "number": 1}
        audit.append(tx, "change", plan="ancient", action="old", **about)
        tx.execute(audit.audit.update().values(at=audit.audit.c.at - 40 * 86400))
        for number in range(60):
            audit.append(tx, "change", plan=f"plan{number}", action="PGPASSWORD=hunter2hunter2 psql", **about)

    await bot.do(fill)
    said = await bot.say("/history")
    text, file = said.text, said.file[1]
    assert ("plan59" in text, "plan0" in text, "plan0" in file, "psql" in text) == (True, False, True, True)
    assert "hunter2" not in text + file
    assert "ancient" not in file
    assert "ancient" in (await bot.say("/history 6w")).file[1]


async def test_a_run_whose_step_has_not_ended_is_named(bot):
    await bot.start()
    card = await bot.propose("slow", {"text": "Wait.", "command": f"touch {bot.server}/began; sleep 60"})
    bot.telegram.tap(card, "Run now")
    await until((bot.server / "began").exists)
    bot.telegram.say("/history")
    await until(lambda: "slow is under way" in bot.chat().text)
    await bot.say("/stop")


async def test_somebody_who_may_not_approve_cannot_replace_a_run_that_waits_for_its_retry(bot):
    await bot.start(telegram=bot.telegram.config(allow=[1, 2], approvers=[1]))
    (bot.workspace / "runbooks").mkdir()
    step = "1. Try.\n```sh\ntest -e {{param:file}}\n```"
    (bot.workspace / "runbooks/try.md").write_text(f"# Try\n## Context\n```params\nfile: {{}}\n```\n## Steps\n{step}\n")
    await bot.tap((await bot.say("/run try file=a")).last, "Run now")
    assert not (await bot.say("/run try file=b", chat=2)).last.buttons
    (bot.workspace / "a").touch()
    assert "is done" in (await bot.tap(bot.chat().offering("Retry"), "Retry")).text
