"""A rollout from the chat: what the model can file, and what fits a phone."""

import pytest
from sqlalchemy import update

from bot.plans.format.parse import parse
from bot.plans.format.plan import Copy, Reboot
from bot.store.tables import jobs
from tests.fakes.fleet import fleet
from tests.fakes.rig import plan
from tests.fakes.sshd import Sshd

MARK = {"text": "Mark it.", "host": "web", "command": "echo x >> {{host:dir}}/ran", "undo": "rm {{host:dir}}/ran"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("fleet")) as server:
        yield server


def marked(bot):
    return sorted(file.parent.name for file in bot.server.glob("*/ran"))


async def test_fifty_hosts_take_one_card_one_progress_message_and_one_receipt(bot, server):
    await bot.start(**fleet(server, bot.server, 50))
    steps = (
        {"text": "Take it out.", "host": "web", "via": "lb1", "command": ": {{host:name}}", "undo": "none"},
        {"text": "Write the config.", "host": "web", "path": "{{host:dir}}/conf", "content": "port = 81\n"},
    )
    gate = {"text": "It is there.", "host": "web", "command": "test -s {{host:dir}}/conf"}
    said = await bot.say("/plan roll it out", plan("roll", *steps, checks=[gate]))
    card = said.last
    assert "50 hosts: web1–web50" in card.text and "1, 12 (4×), 1" in card.text
    assert card.text.count("port = 81") == 1 and "/{{host:name}}" in card.text and "attached" not in card.text
    progress, receipt = await bot.tap(card, "Run now")
    assert "web1–web50: done" in progress.text and "web1–web50: done" in receipt.text
    assert len(receipt.text) < 600 and receipt.text.count("+port = 81") == 1
    assert len(list(bot.server.glob("*/conf"))) == 50


@pytest.mark.parametrize("how", ["tap", "saved", "elsewhere"])
@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (
            lambda settings: settings["groups"].update(web=["web1", "web2", "lb1"]),
            "New since the last card:\nweb: web1, web2, lb1",
        ),
        (lambda settings: settings["hosts"]["web2"].update(address="localhost"), "New since the last card:\nweb2: "),
        (
            lambda settings: settings["hosts"]["web2"].update(vars={"dir": "/none"}),
            "New since the last card:\nweb2.dir: /none",
        ),
    ],
)
async def test_when_a_group_an_address_or_a_variable_changes_the_card_comes_back_with_it(
    bot, server, how, change, shown
):
    await bot.start(**(settings := fleet(server, bot.server, 2)))
    card = await bot.propose("roll", MARK)
    if how == "saved":
        await bot.say("/approve roll")
    change(settings)
    await bot.restart(**settings)
    said = await (
        bot.tap(card, "Run now") if how == "tap" else bot.say("/execute roll", thread=7 if how == "elsewhere" else None)
    )
    assert shown in said.last.text and "Run now" in said.last.buttons
    assert not marked(bot)


async def test_a_scheduled_rollout_runs_only_on_the_hosts_that_were_approved(bot, server):
    await bot.start(**(settings := fleet(server, bot.server, 2)))
    await bot.propose("roll", MARK)
    for hosts, ran in ((["web1", "web2", "lb1"], []), (["web1", "web2", "lb1"], ["lb1", "web1", "web2"])):
        await bot.say("/execute roll in 2h")
        await bot.restart(**settings | {"groups": {"web": hosts}})
        await bot.do(
            lambda tx: tx.execute(update(jobs).values(due=jobs.c.due - 7200).where(jobs.c.kind == "scheduled_run"))
        )
        await bot.settle()
        assert marked(bot) == ran


async def test_the_model_can_give_every_attribute_in_the_forms_that_models_use(bot, server):
    await bot.start(**fleet(server, bot.server, 2))
    steps = (
        {"text": "Dump.", "host": "LB1", "command": "echo /a", "save": "dump", "wait": 0, "from": "", "reboot": False},
        {"text": "Copy.", "host": "web1, web2", "from": "lb1:{{output:dump}}", "path": "/b", "waves": [1, "50%"]},
        {"text": "Boot.", "host": "web", "reboot": True, "unless": "test -e /b"},
        {"text": "Wait.", "host": "web", "via": "lb1", "command": "true", "wait": 120},
    )
    await bot.say("/plan all of it", plan("all", *steps, checks=[{"text": "Up.", "command": "true", "wait": "2m"}]))
    filed = parse((bot.workspace / "plans/all.md").read_text())
    assert [step.host for step in filed.steps] == ["lb1", "web1,web2", "web", "web"]
    assert (filed.steps[1].action, filed.steps[1].waves) == (Copy("/b", "{{output:dump}}", "lb1"), "1,50%")
    assert (filed.steps[2].action, filed.steps[3].wait, filed.checks[0].wait) == (Reboot(), 120, 120)


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (MARK | {"command": "ls {{host:folder}}"}, "web1 has no variable folder"),
        (MARK | {"host": "web,webb"}, "webb"),
        ({"text": "Edit.", "host": "web", "path": "{{host:dir}}/conf", "old": "80", "new": "82"}, "On web2"),
    ],
)
async def test_a_fault_on_any_host_goes_back_to_the_model(bot, server, step, told):
    await bot.start(**fleet(server, bot.server, 2))
    (bot.server / "web1/conf").write_text("port = 80\n")
    (bot.server / "web2/conf").write_text("port = 81\n")
    await bot.say("/plan roll it out", plan("roll", step), "I can't.")
    assert told in bot.last_results[-1]
