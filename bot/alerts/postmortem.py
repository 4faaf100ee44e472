"""An incident's timeline in Markdown, made from its record and the audit log. No model writes any of it."""

from collections.abc import Callable, Iterator
from datetime import datetime, tzinfo
from typing import Any

from bot.alerts import messages
from bot.domain.alerts import Diagnosis
from bot.domain.chat import File
from bot.domain.markdown import Markdown, code, escape, paragraphs
from bot.domain.problem import Phrase
from bot.i18n.texts import Texts
from bot.store import audit, incidents, people
from bot.store.incidents import Incident, StoredAlert
from bot.store.schema import Tx, load

BEFORE_SECONDS = 86400  # changes on its hosts are listed from this long before it
MOST_ENTRIES = 5000
_OF_PLANS = ("revised", "approved", "rejected", "scheduled", "run_started", "stop_asked", "run_ended", "undo_ended")
_UNTOLD = ("announced", "ran")

Moment = tuple[float, str]


def postmortem(tx: Tx, incident: Incident, texts: Texts, zone: tzinfo, mask: Callable[[str], str]) -> File:
    alerts, events = incidents.alerts_of(tx, incident.id), incidents.events_of(tx, incident.id)
    told = (each for each in events if each.event not in _UNTOLD)
    moments: list[Moment] = [(each.at, _line(tx, each.event, each.plan, each.details, texts)) for each in told]
    moments += _of_plans(tx, incident, {each.plan for each in events} - {""}, texts)
    moments += _changes(tx, incident, {host for each in alerts for host in each.hosts}, texts)
    timeline = [f"- {datetime.fromtimestamp(at, zone):%Y-%m-%d %H:%M:%S} {line}" for at, line in sorted(set(moments))]
    found = [load(Diagnosis, each.details["found"]) for each in events if each.event == "diagnosed"]
    text = paragraphs(
        f"# {texts('postmortem.title', number=incident.id, title=messages.title(alerts, texts))}",
        messages.times(tx, incident, texts, zone),
        f"## {texts('postmortem.alerts')}",
        "\n".join(_alert_line(each, texts) for each in alerts),
        paragraphs(f"## {texts('postmortem.diagnosis')}", texts("postmortem.by_model")) if found else "",
        *(messages.diagnosis(each, texts) for each in found),
        f"## {texts('postmortem.timeline')}",
        "\n".join(timeline),
    )
    return File(f"incident-{incident.id}.md", mask(text) + "\n")


def _alert_line(stored: StoredAlert, texts: Texts) -> str:
    alert = stored.alert
    labels = " ".join(code(f"{name}={value}") for name, value in alert.labels.items())
    parts = escape(messages.title([stored], texts)), escape(messages.one_line(alert.summary, 2000)), labels
    return "- " + " — ".join(filter(None, [*parts, alert.link and code(alert.link)]))


def _of_plans(tx: Tx, incident: Incident, slugs: set[str], texts: Texts) -> Iterator[Moment]:
    for slug in slugs:
        # Somebody's own plan has a life before and after the incident.
        until = None if slug in incident.plans or incident.firing else incident.ended_at + BEFORE_SECONDS
        for row in audit.rows(tx, plan=slug, since=incident.opened_at, until=until, limit=MOST_ENTRIES):
            if row.event in _OF_PLANS:
                yield row.at, _line(tx, row.event, slug, row.details | {"person": row.person}, texts)
            elif row.event == "change":
                yield row.at, _change(tx, row, texts)


def _changes(tx: Tx, incident: Incident, hosts: set[str], texts: Texts) -> Iterator[Moment]:
    since, until = incident.opened_at - BEFORE_SECONDS, incident.ended_at or None
    for host in hosts:
        rows = audit.rows(tx, host=host, since=since, until=until, limit=MOST_ENTRIES)
        yield from ((row.at, _change(tx, row, texts)) for row in rows if row.event == "change")


def _change(tx: Tx, row: Any, texts: Texts) -> Markdown:
    outcome = Phrase(f"runs.is_{row.details.get('outcome', 'unknown').replace('manual', 'not_run')}")
    action = messages.one_line(row.details.get("action") or row.details.get("tool", ""), 300)
    origin = code(row.plan) if row.plan else people.name_of(tx, row.person)
    host = row.host or Phrase("runs.this_machine")
    return texts("postmortem.change", host=host, action=action, outcome=outcome, origin=origin)


def _line(tx: Tx, event: str, slug: str, details: dict[str, Any], texts: Texts) -> Markdown:
    name, hosts = details.get("name", ""), ", ".join(details.get("hosts", ()))
    values = {"slug": slug, "alert": texts.plain("alerts.on", names=name, hosts=hosts) if hosts else name}
    values |= {"runbook": details.get("runbook", ""), "person": people.name_of(tx, details.get("person", "")) or "?"}
    return texts(f"postmortem.{event}", **values, state=Phrase(f"plans.state_{details.get('state')}"))
