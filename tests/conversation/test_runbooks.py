"""Runbooks, as people use them in a chat."""

import json
import time

import pytest

from bot.cli.state import back_up, restore
from bot.config.load import load_config
from bot.conversation.filling import values_in
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.parse import parse
from tests.fakes.waiting import until

GROUP = -5
PARAMS = """version: {pattern: '[0-9.]+', about: The release}
channel: {choices: [stable, beta]}
note: {default: none}"""


def write(bot, params=PARAMS, command=None, name="runbooks/deploy.md"):
    words = " ".join(f"{{{{param:{line.partition(':')[0]}}}}}" for line in params.splitlines())
    command = command or f"printf '%s|' {words} > {bot.server}/got"
    (file := bot.workspace / name).parent.mkdir(exist_ok=True)
    steps = f"## Postup\n1. Install.\n```sh\n{command}\n```\n## Ověření\n- Look.\n```sh\ntrue\n```\n"
    file.write_text(f"# Deploy the shop\n## Kontext\n```params\n{params}\n```\n{steps}")
    return file


def got(bot):
    return (bot.server / "got").read_text()


def plans(bot):
    return sorted(file.stem for file in bot.workspace.glob("plans/*.md"))


@pytest.mark.parametrize("note", ['"it\'s two"', "“it's two”", "„it's two“", "«it's two»", "'it's two'"])
def test_values_in_any_phones_quotes(note):
    assert values_in(f"Version = 1.4 note={note} empty= x=a=b") == {
        "version": "1.4",
        "note": "it's two",
        "empty": "",
        "x": "a=b",
    }


@pytest.mark.parametrize("words", ["1.4.2", "note=two words", 'note="two', "a=1 A=2"])
def test_values_that_cannot_be_read(words):
    with pytest.raises(Problem, match="bad_setting"):
        values_in(words)


async def test_it_asks_for_what_is_missing_with_no_model_and_across_a_restart(bot):
    write(bot)
    await bot.start(model=None)
    assert "The release" in (await bot.say("/Run Deploy note=“a; touch b”")).text
    assert "can't be latest" in (await bot.say("latest")).text
    await bot.restart()
    await bot.say("/runbooks")
    question = (await bot.say("1.4.2")).last
    assert (question.buttons, plans(bot)) == (["stable", "beta", "Cancel"], [])
    await bot.tap((await bot.tap(question, "beta")).last, "Run now")
    assert got(bot) == "1.4.2|beta|a; touch b|"

    card = (await bot.say("/run deploy version=2 channel=Stable")).last
    assert "1.4.2" in card.text  # as what has changed
    await bot.tap(card, "Run now")
    assert (got(bot), plans(bot), (await bot.do(ledger.get, "deploy")).revision) == ("2|stable|none|", ["deploy"], 2)
    assert "no parameter verison" in (await bot.say("/run deploy verison=2")).text


@pytest.mark.parametrize("value", ["yes", "run", "execute the plan", "!touch made", "/srv/shop"])
async def test_a_value_is_no_go_ahead_and_no_command(bot, value):
    write(bot, "note: {}")
    await bot.start()
    await bot.propose()
    await bot.say("/run deploy")
    await bot.say("/show record")
    await bot.say(value)
    assert (await bot.state(), bot.count(), (bot.workspace / "made").exists()) == ("pending", 0, False)
    assert parse((bot.workspace / "plans/deploy.md").read_text()).parameters[0].value == value


async def test_only_the_askers_own_fresh_answer_counts(bot):
    write(bot, "channel: {choices: [stable, beta]}")
    await bot.start()
    question = (await bot.say("/run@ourbot deploy", chat=GROUP, user=1)).last
    await bot.say("@ourbot beta", chat=GROUP, user=2)
    assert "who started it" in (await bot.tap(question, "beta", user=2)).text
    assert "Type it again" in (await bot.say("@ourbot beta", chat=GROUP, user=1, edit_date=int(time.time()))).text
    assert plans(bot) == []
    assert "Run now" in (await bot.say("@ourbot Beta", chat=GROUP, user=1)).last.buttons


async def test_the_ways_out(bot):
    write(bot, "note: {}")
    await bot.start()
    for way_out in ("/cancel", "/stop", "/new", "/plan"):
        await bot.say("/run deploy")
        await bot.say(way_out)
        assert "Hello." in (await bot.say("hello", "Hello.")).text, way_out
    await bot.say("/run deploy")
    (bot.workspace / "runbooks/deploy.md").unlink()
    await bot.say("too late")
    assert ("Hello." in (await bot.say("hello", "Hello.")).text, plans(bot)) == (True, [])


async def test_an_unrelated_a_scheduled_and_a_running_plan_are_left_alone(bot):
    write(bot, "note: {}", f"touch {bot.server}/begun; until [ -e {bot.server}/go ]; do sleep 0.02; done")
    unrelated = write(bot, "a: {value: b}", name="plans/deploy.md")
    before = unrelated.read_text()
    await bot.start()
    await bot.say("/run deploy note=1")
    await bot.say("/execute deploy-2 in 2 hours")
    assert "is scheduled" in (await bot.say("/run deploy note=2")).text
    bot.telegram.say("/execute deploy-2")
    await until((bot.server / "begun").exists)
    bot.telegram.say("/run deploy note=2")
    bot.telegram.say("/record")
    await until(lambda: any(message.file for message in bot.chat()))
    (bot.server / "go").touch()
    await bot.settle()
    assert "has already started" in bot.chat().text
    assert "running" in next(message.file[1] for message in bot.chat() if message.file)
    assert (unrelated.read_text(), (await bot.do(ledger.get, "deploy-2")).revision) == (before, 1)


async def test_a_second_person_becomes_the_author_but_not_of_a_waiting_approval(bot):
    write(bot, "note: {}")
    await bot.start(telegram=bot.telegram.config(allow=[1, 2, 3]))
    await bot.tap((await bot.say("/run deploy note=a", chat=2)).last, "Save for later")
    assert "somebody else" in (await bot.say("/run deploy note=b", chat=3)).text
    assert "not yours" in (await bot.tap((await bot.say("/run deploy note=a", chat=3)).last, "Run now")).text
    await bot.say("/execute deploy", chat=2)
    assert got(bot) == "a|"
    card = (await bot.say("/run deploy note=b", chat=3)).last
    assert "not yours" in (await bot.say("/execute deploy", chat=2)).text
    await bot.tap(card, "Run now")
    assert got(bot) == "b|"


async def test_running_a_runbook_makes_nobody_an_approver(bot):
    write(bot, "note: {}")
    await bot.start(telegram=bot.telegram.config(approvers=[1]))
    assert "an approver's yes" in (await bot.tap((await bot.say("/run deploy note=a", chat=2)).last, "Run now")).text
    assert await bot.state("deploy") == "pending"


async def test_a_secret_is_no_value(bot):
    write(bot, "note: {}")
    await bot.start(secrets={"db": "hunter2hunter2"})
    assert ("secret" in (await bot.say("/run deploy note=hunter2hunter2")).text, plans(bot)) == (True, [])


async def test_run_where_no_runbook_matches(bot):
    write(bot)
    write(bot, "a: {}", "echo {{param:b}}", "runbooks/broken.md")
    await bot.start()
    listed = (await bot.say("/run")).text
    assert all(part in listed for part in ("Deploy the shop", "version=…", "stable, beta", "no parameter b")), listed
    assert "Did you mean deploy" in (await bot.say("/run deplyo")).text
    assert "Testing." in (await bot.say("/run the tests", "Testing.")).text
    await bot.propose(text="/plan@ourbot record", chat=GROUP, user=1)
    assert ("Run now" in (await bot.say("/run record")).last.buttons, bot.count()) == (True, 0)
    await bot.say("@ourbot run", chat=GROUP, user=1)
    assert bot.count() == 1
    (bot.workspace / "prompts").mkdir()
    (bot.workspace / "prompts/run.md").write_text("Jog {{ input }}")
    await bot.say("/run far")
    assert "Jog far" in bot.model_saw("user")


async def test_a_plan_becomes_a_runbook_with_the_parameters_that_are_proven(bot):
    await bot.start()
    command = f"echo v1.4 11.4 two words > {bot.server}/got"
    await bot.propose("ship", {"text": "Install 1.4.", "command": command})
    proposed = [
        {"name": "version", "value": "1.4", "pattern": "[0-9.]+", "about": "The release"},
        {"name": "split", "value": "two words"},  # would become one word
        {"name": "absent", "value": "nowhere"},
        {"name": "misfit", "value": "two", "pattern": "[0-9]+"},
        {"name": "}}; touch made; {{", "value": "words"},
        "nonsense",
    ]
    bot.side_replies[:] = [f"Here:\n```json\n{json.dumps({'parameters': proposed})}\n```"]
    assert (await bot.say("/runbook ship")).text.endswith("/run ship version=1.4")
    text = (bot.workspace / "runbooks/ship.md").read_text()
    assert "Install ‹version›." in text
    assert "exists already" in (await bot.say("/runbook ship")).text
    assert "without parameters" in (await bot.say("/runbook ship plain")).text
    assert (bot.workspace / "runbooks/plain.md").read_text() == (bot.workspace / "plans/ship.md").read_text()
    await bot.say("/run ship")
    await bot.tap((await bot.say("2.0")).last, "Run now")
    assert (got(bot), plans(bot)) == ("v2.0 11.4 two words\n", ["ship"])
    await bot.say("/runbook ship again")
    assert (bot.workspace / "runbooks/again.md").read_text() == text


async def test_saving_somebody_elses_plan_does_not_hand_it_over(bot):
    await bot.start()
    await bot.propose()
    await bot.restart(model=None)
    assert "without parameters" in (await bot.say("/runbook record", chat=2)).text
    await bot.say("/run record", chat=2)
    assert (plans(bot), (await bot.do(ledger.get, "record")).author) == (["record", "record-2"], "telegram:1")


async def test_a_backup_holds_the_runbooks(bot):
    text = (file := write(bot)).read_text()
    await bot.start()
    await bot.stop()
    back_up(config := load_config(bot.home / "config.yaml"), bot.home / "backup.zip", False)
    file.unlink()
    restore(config, bot.home / "backup.zip", True)
    assert file.read_text() == text
