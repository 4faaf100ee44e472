"""A runbook that names an alert answers it, with no model."""

import codecs
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.fakes.alerts import alert
from tests.fakes.fleet import fleet

RUNBOOK = """\
# Trim the logs
```alerts
DiskFull {job="node"}
```
```params
host: {label: host}
mount: {label: mountpoint}
```
## Steps
1. Trim them.
   ```sh host={{param:host}} undo=none
   echo {{param:mount}} >> {{host:dir}}/trimmed
   ```
"""


def full(host="web1", **labels):
    return alert(host=host, **{"job": "node", "mountpoint": "/var"} | labels)


@pytest.fixture
def site(bot, web1):
    (bot.workspace / "runbooks").mkdir()
    (bot.workspace / "runbooks/trim.md").write_text(RUNBOOK)
    return fleet(SimpleNamespace(config=web1["web1"]), bot.server, 3)


def trimmed(bot):
    return {file.parent.name: file.read_text() for file in bot.server.glob("*/trimmed")}


@pytest.mark.parametrize("saved", [str.encode, lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()])
async def test_its_card_comes_with_no_model_and_runs_only_on_a_tap(bot, monitoring, site, saved):
    (bot.workspace / "runbooks/trim.md").write_bytes(saved(RUNBOOK.replace("DiskFull {", "- diskfull  {")))
    await monitoring.start(**site)
    _, card = await monitoring.send(full("web2"))
    assert "host = web2\nmount = /var" in card.text and "job=" not in card.text
    assert not (bot.model.requests or trimmed(bot))
    await bot.tap(card, "Run now")
    assert trimmed(bot) == {"web2": "/var\n"} and "mount=/var" in (await bot.say("/history web2")).text


async def test_a_label_is_one_word_and_cannot_choose_the_host(bot, monitoring, site):
    await monitoring.start(**site, model=None)
    value = f"$(touch {bot.server}/x); {{{{secret:a}}}} '"
    sent = full(mountpoint=value)
    sent["labels"]["host"] = "web"
    await bot.tap((await monitoring.send(sent)).last, "Run now")
    assert trimmed(bot) == {"web1": f"{value}\n"} and not (bot.server / "x").exists()


async def test_the_same_trouble_on_several_hosts_is_one_rollout_and_other_values_another_card(bot, monitoring, site):
    await monitoring.start(**site, model=None)
    _, both, other = await monitoring.send(full("web1"), full("web3"), full("web2", mountpoint="/srv"))
    assert other.text.startswith("A fix for DiskFull on web2 (")
    await bot.tap(both, "Run now")
    await monitoring.send(full("web2", mountpoint="/srv", status="resolved"), full("web1", status="resolved"))
    assert "no longer be needed" in other.text and "has cleared after" not in bot.chat().text
    await monitoring.wait(601)
    assert bot.chat().last.text.endswith("DiskFull on web3 (incident 1).")
    await bot.tap(other, "Run now")
    assert trimmed(bot) == {"web1": "/var\n", "web2": "/srv\n", "web3": "/var\n"}


@pytest.mark.parametrize(
    ("sent", "remark"),
    [
        (full(job="other"), ""),
        (full("unknown"), "host"),
        (full(mountpoint=""), "mount"),
        (full(mountpoint="/a\n/b"), "mount"),
    ],
)
async def test_where_it_does_not_fit_the_model_looks_instead(bot, monitoring, site, sent, remark):
    await monitoring.start(**site)
    posted, found = await monitoring.send(sent, replies=["The model's view."])
    assert "The model's view." in found.text and not list(bot.workspace.glob("plans/*"))
    assert remark in posted.text.partition("can't be used")[2] and ("can't be used" in posted.text) == bool(remark)


async def test_the_most_specific_runbook_wins_and_a_broken_one_is_named(bot, monitoring, site):
    folder = bot.workspace / "runbooks"
    (folder / "any.md").write_text(RUNBOOK.replace(' {job="node"}', ""))
    (folder / "broken.md").write_text(RUNBOOK.replace('"node"}', '"node"'))
    await monitoring.start(**site, model=None)
    assert "plans/trim-1.md" in (await monitoring.send(full())).last.text
    listed = (await bot.say("/runbooks")).text
    assert "can't be read" in listed and 'Answers the alerts: DiskFull {job="node"}' in listed


async def test_an_alert_leaves_a_persons_waiting_run_of_the_runbook_alone(bot, monitoring, site):
    await monitoring.start(**site, model=None)
    own = (await bot.say("/run trim host=lb1 mount=/home")).last
    await monitoring.send(full())
    await bot.tap(own, "Run now")
    assert trimmed(bot) == {"lb1": "/home\n"}
    await bot.say("/runbook trim copy")
    copy = (bot.workspace / "runbooks/copy.md").read_text()
    assert "host={{param:host}}" in copy and "DiskFull" in copy and "lb1" not in copy


async def test_cards_count_against_the_hourly_cap(bot, monitoring, site):
    await monitoring.start(**site, alerts={"investigations_per_hour": 2})
    said = await monitoring.send(*(full(mountpoint=f"/{number}") for number in range(9)))
    assert sum(bool(each.buttons) for each in said) == 2 and "hourly limit" in said[0].text and not bot.model.requests


async def test_the_example_answers_its_alert(bot, monitoring, site):
    example = Path(__file__).parents[2] / "examples/runbooks/restart-failed-unit.md"
    (bot.workspace / "runbooks" / example.name).write_text(example.read_text())
    await monitoring.start(**site, model=None)
    sent = alert("SystemdUnitFailed", "web1")
    sent["labels"]["name"] = "shop.service"
    assert "sudo systemctl restart shop.service" in (await monitoring.send(sent)).last.text
