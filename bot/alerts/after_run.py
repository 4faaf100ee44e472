"""Which alerts a run that has ended should clear."""

import time

from bot.alerts.updates import refresh
from bot.bus import watches
from bot.config.schema import Config
from bot.runs import journal
from bot.runs.run import Purpose, Run
from bot.store import incidents
from bot.store.incidents import Incident
from bot.store.schema import Tx
from bot.store.tables import RunState


def after_run(tx: Tx, config: Config, slug: str, state: str) -> None:
    """Watch for the end of the plan's own incident, and of those on the hosts that the run has changed."""
    own, run = incidents.of_plan(tx, slug), next(iter(journal.of_plan(tx, slug)), None)
    concerned = {own.id: own} if own else {}
    if run and state in (RunState.DONE, RunState.UNDONE):
        concerned |= {each.id: each for each in incidents.on_hosts(tx, run.hosts, run.started_at) if each.announced}
    for incident in concerned.values():
        incidents.log(tx, incident.id, "ran", slug)
        if run and run.purpose is Purpose.UNDO:  # what clears now has not cleared because of the plan
            incident = incidents.change(tx, incident, ran="") if incident.ran == slug else incident
        elif run and state != RunState.CANCELLED and (awaited := _at_stake(tx, incident, run)):
            incident = incidents.change(tx, incident, ran=slug, ran_at=time.time(), ran_for=awaited)
            _repeat_watches(tx, incident)
        refresh(tx, config, incident)


def _at_stake(tx: Tx, incident: Incident, run: Run) -> tuple[int, ...]:
    """The alerts that the run was for, or that are on its hosts, and that had not cleared when it began."""
    alerts, is_own = incidents.alerts_of(tx, incident.id, incident.plans.get(run.slug, ())), run.slug in incident.plans
    theirs = (each for each in alerts if is_own or not run.hosts.isdisjoint(each.hosts))
    awaited = tuple(each.id for each in theirs if each.alert.firing or each.changed_at >= run.started_at)
    return () if incident.closed_by or incident.superseded else awaited


def _repeat_watches(tx: Tx, incident: Incident) -> None:
    """The next routine check may be a day away."""
    for stored in incidents.alerts_of(tx, incident.id) if incident.firing and not incident.source else ():
        watches.check_now(tx, incident.chat, stored.alert.annotations["task"], incident.author)
