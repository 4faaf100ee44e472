"""What holds for alerts and incidents when two transactions overlap on Postgres."""

import pytest

from bot.alerts import updates
from bot.alerts.intake import Arrival, Intake
from bot.config.schema import Config
from bot.domain.alerts import Alert, Diagnosis
from bot.domain.chat import Address
from bot.store import incidents, locks
from tests.runs.rig import CHAT

CONFIG = Config.model_validate({"alerts": {"investigations_per_hour": 1}})


@pytest.fixture
def fires(database):
    intake = Intake(CONFIG, database, str)

    def fires(name, group="", chat=CHAT):
        return lambda tx: intake.store(tx, [Arrival(intake.cleaned(Alert(name, group=group)), (), chat, "prod")])

    return fires


@pytest.mark.parametrize(("second", "alerts"), [("DiskFull", 1), ("SlowQueries", 2)])
async def test_a_repeated_or_related_alert_joins_the_incident_that_is_being_opened(
    database, overlap, fires, second, alerts
):
    await overlap(fires("DiskFull", "db"), fires(second, "db"))
    found = await database.do(incidents.recent, 10)
    assert len(found) == 1 and len(await database.do(incidents.alerts_of, found[0].id)) == alerts


async def test_the_hourly_cap_holds_across_chats(database, overlap, fires):
    await overlap(fires("DiskFull"), fires("SlowQueries", chat=Address("telegram", "2")))
    assert sorted(each.announced for each in await database.do(incidents.recent, 10)) == [False, True]


async def test_a_diagnosis_does_not_open_again_an_incident_that_is_being_closed(database, overlap, fires):
    await database.do(fires("DiskFull"))
    await overlap(
        lambda tx: updates.close(tx, CONFIG, incidents.require(tx, 1), "ann"),
        lambda tx: incidents.change(tx, incidents.require(tx, 1), diagnosis=Diagnosis("A log.")),
    )
    incident = await database.do(incidents.require, 1)
    assert incident.diagnosis and not incident.firing


async def test_work_that_concerns_no_incident_does_not_wait_for_alerts(database, overlap):
    def ordinary(tx):
        updates.refresh_for_plan(tx, CONFIG, "plan")
        done.append((incidents.investigated_by(tx, "subagent"), incidents.on_hosts(tx, ["db1"], 0)))

    done, meanwhile = [], []
    await overlap(locks.incidents, ordinary, then=lambda tx: meanwhile.extend(done))
    assert meanwhile == [(None, [])]
