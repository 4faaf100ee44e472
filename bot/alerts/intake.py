"""Storing alerts: repeats are dropped, a flapping one goes back to its incident, and related ones share one."""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from bot.alerts import caps, updates
from bot.alerts.hosts import HostMap
from bot.alerts.work import Triage, post_once
from bot.config.schema import Config
from bot.domain.alerts import Alert
from bot.domain.chat import Address
from bot.store import chat_migration, incidents
from bot.store.database import Database, once_committed
from bot.store.incidents import Incident, StoredAlert
from bot.store.schema import Tx
from bot.telemetry import metrics

GATHER_SECONDS = 2  # so that the first look knows of the alerts that came with it
RELATED_SECONDS = 600
FLAP_SECONDS = 3600
OVERTAKEN_SECONDS = 60  # a retried "firing" can arrive this long after its "resolved"
FORGOTTEN_SECONDS = 20 * 3600  # after this silence an alert with no start is new, so a daily one always is
AT_ONCE = 4  # in one transaction; a chat's message takes several, and may wait behind one of ours each time
MOST_VALUES, LONGEST_NAME, LONGEST_LABEL, LONGEST_ANNOTATION = 40, 120, 300, 2000
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Arrival:
    alert: Alert
    hosts: tuple[str, ...]
    chat: Address
    source: str  # "" for a watch
    author: str = ""


class Intake:
    def __init__(self, config: Config, database: Database, mask: Callable[[str], str]) -> None:
        self._config, self._database, self._mask = config, database, mask
        self._map: HostMap | None = None
        self._turn = asyncio.Lock()  # a storm queues here, and not in front of the chats

    async def receive(self, source: str, alerts: Sequence[Alert]) -> None:
        """Once it returns they are stored. After an error, giving them all again is safe."""
        chat = self._config.conversation(self._config.alerts.sources[source].chat)

        def arrivals(some: Sequence[Alert]) -> list[Arrival]:
            hosts = (self._hosts.find(alert.labels) for alert in some)
            return [
                Arrival(self.cleaned(alert), (host,) if host else (), chat, source)
                for alert, host in zip(some, hosts, strict=True)
            ]

        for start in range(0, len(alerts), AT_ONCE):
            async with self._turn:
                await self._database.do(self.store, await asyncio.to_thread(arrivals, alerts[start : start + AT_ONCE]))

    def store(self, tx: Tx, arrivals: Sequence[Arrival]) -> None:
        changed = [self._store(tx, replace(each, chat=chat_migration.present(tx, each.chat))) for each in arrivals]
        for number in dict.fromkeys(filter(None, changed)):
            incident = _with_state(tx, incidents.require(tx, number))
            if incident.firing and not incident.announced and caps.may_announce(tx, self._config.alerts):
                incidents.log(tx, number, "announced")  # there is room again
                incident = incidents.change(tx, incident, announced=True, told_firing=True)
            if incident.announced and incident.firing:
                post_once(tx, incident.chat, f"triage:{number}", Triage(number), time.time() + GATHER_SECONDS)
            updates.refresh(tx, self._config, incident)

    def end_watch(self, tx: Tx, chat: Address, task: str, person: str) -> None:
        """Nothing would ever resolve its incident."""
        known = incidents.latest_alert(tx, _digest((chat.key, _digest(task))))
        if known and known.alert.firing:
            updates.close(tx, self._config, incidents.require(tx, known.incident), person)

    def cleaned(self, alert: Alert) -> Alert:
        """Bounded, and without secrets or invisible characters."""

        def text(value: str, longest: int) -> str:
            return self._mask(_UNSEEN.sub("", value[: longest + 4000]))[:longest].strip()

        def values(given: Mapping[str, str], longest: int) -> dict[str, str]:
            kept = islice(((name, value) for name, value in given.items() if value), MOST_VALUES)
            return {text(name, LONGEST_NAME): text(value, longest) for name, value in kept}

        return replace(
            alert,
            name=" ".join(text(alert.name, LONGEST_NAME).split()) or "Alert",
            labels=values(alert.labels, LONGEST_LABEL),
            annotations=values(alert.annotations, LONGEST_ANNOTATION),
            fingerprint=_digest(alert.fingerprint or (alert.name, sorted(alert.labels.items()))),
            group=alert.group and _digest(alert.group),
            link=text(alert.link, LONGEST_ANNOTATION),
        )

    @property
    def _hosts(self) -> HostMap:
        if self._map is None or self._map.hosts is not self._config.hosts:  # one was added from a chat
            self._map = HostMap(self._config)
        return self._map

    def _store(self, tx: Tx, arrival: Arrival) -> int:
        """Returns the incident that has changed, or 0."""
        alert, now = arrival.alert, time.time()
        key = _digest((arrival.source or arrival.chat.key, alert.fingerprint))
        known = incidents.latest_alert(tx, key)
        batch = _digest((arrival.source, alert.group)) if alert.group else key
        fresh = StoredAlert(0, 0, key, alert, arrival.hosts, batch, now, now)
        if known and known.alert.firing and alert.firing and not arrival.source:  # each finding of a watch is news
            if set(arrival.hosts) <= set(known.hosts):
                incidents.put_alert(tx, replace(known, alert=alert, heard_at=now))
                updates.tell_again(tx, self._config, incidents.require(tx, known.incident), alert.summary)
                return known.incident
        elif known and _is_repeat(known, alert, now):
            once_committed(tx, partial(metrics.count, "alerts", outcome="repeat"))
            is_current = known.alert.firing and alert.firing and alert.started_at == known.alert.started_at
            incidents.put_alert(tx, replace(known, alert=alert, heard_at=now) if is_current else known)
            return 0
        once_committed(tx, partial(metrics.count, "alerts", outcome="firing" if alert.firing else "resolved"))
        if not alert.firing and not (known and known.alert.firing):
            incidents.put_alert(tx, fresh)  # in case its "firing" is still on the way
            return 0
        is_back = known and now - known.heard_at < FLAP_SECONDS and set(arrival.hosts) <= set(known.hosts)
        if known and known.incident and (is_back or not alert.firing):
            again = replace(known, alert=alert, heard_at=now, changed_at=now)
            incidents.put_alert(tx, again)
            _log(tx, again, "fired_again" if alert.firing else "resolved")
            return known.incident
        if known and known.alert.firing:
            self._end_unheard(tx, known)
        stored = replace(fresh, incident=self._incident_for(tx, arrival, batch).id)
        incidents.put_alert(tx, stored)
        _log(tx, stored, "fired")
        return stored.incident

    def _incident_for(self, tx: Tx, arrival: Arrival, batch: str) -> Incident:
        hosts, now = self._hosts.related(arrival.hosts), time.time()
        if arrival.source and (found := incidents.related(tx, arrival.chat, hosts, batch, now - RELATED_SECONDS)):
            return found
        announced = not arrival.source or caps.may_announce(tx, self._config.alerts)  # somebody asked for a watch
        began_at = min(arrival.alert.started_at or now, now)
        incident = Incident(0, arrival.chat, now, began_at, arrival.source, arrival.author, announced=announced)
        incident = incidents.add(tx, incident)
        if arrival.source:
            incidents.log(tx, incident.id, "announced" if announced else "in_digest")
        return incident

    def _end_unheard(self, tx: Tx, known: StoredAlert) -> None:
        """It fires anew, so its earlier time is over, though no "resolved" came."""
        incidents.put_alert(tx, replace(known, alert=replace(known.alert, firing=False), changed_at=time.time()))
        _log(tx, known, "superseded")
        if not incidents.has_firing(tx, known.incident):
            incident = incidents.require(tx, known.incident)
            ended = {"ended_at": time.time(), "superseded": True, "told_firing": False, "ran": ""}
            updates.refresh(tx, self._config, incidents.change(tx, incident, **ended))


def _is_repeat(known: StoredAlert, alert: Alert, now: float) -> bool:
    """Or older news than what we have."""
    before = known.alert
    if alert.started_at and before.started_at and alert.started_at != before.started_at:
        # Only for a while, or one start from a wrong clock would mute the alert until that day.
        return alert.started_at < before.started_at and now - known.changed_at < FLAP_SECONDS
    if alert.firing == before.firing:
        return not alert.firing or bool(alert.started_at) or now - known.heard_at < FORGOTTEN_SECONDS
    # Alertmanager resolves what Prometheus stops sending, and fires it again later with the same start.
    return alert.firing and bool(alert.started_at) and now - known.changed_at < OVERTAKEN_SECONDS


def _with_state(tx: Tx, incident: Incident) -> Incident:
    if (firing := incidents.has_firing(tx, incident.id)) == incident.firing:
        return incident
    if firing:
        return incidents.change(tx, incident, ended_at=0, closed_by="", flaps=incident.flaps + 1)
    return incidents.change(tx, incident, ended_at=time.time())


def _log(tx: Tx, stored: StoredAlert, event: str) -> None:
    incidents.log(tx, stored.incident, event, name=stored.alert.name, hosts=stored.hosts)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
