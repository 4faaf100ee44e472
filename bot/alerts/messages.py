"""What people read about an incident. Words that came with an alert stay text, on one line and cut short."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, tzinfo

from bot.domain.alerts import Diagnosis
from bot.domain.host_names import by_number, host_ranges
from bot.domain.markdown import Markdown, escape, paragraphs
from bot.domain.problem import Phrase
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.store import incidents, people, subagents
from bot.store.incidents import Incident, StoredAlert
from bot.store.schema import Tx

MOST_NAMES, MOST_LINES, MOST_LISTED = 2, 5, 12
_PLAN_FILE = re.compile("(?i)(workspace)/(plans/)")  # a reply to a message that names one is taken to be about it


def title(alerts: Sequence[StoredAlert], texts: Texts) -> str:
    """As in "DiskFull on db1", in plain text."""
    names = list(dict.fromkeys(one_line(each.alert.name, 60) for each in alerts))
    shown = ", ".join(names[:MOST_NAMES]) + (f" … +{len(names) - MOST_NAMES}" if names[MOST_NAMES:] else "")
    places = host_ranges(sorted({place for each in alerts for place in _places(each)}, key=by_number), 60)
    return texts.plain("alerts.on", names=shown, hosts=places) if places else shown


def title_of(tx: Tx, incident: Incident, texts: Texts, only: Collection[int] = ()) -> str:
    return title(incidents.alerts_of(tx, incident.id, only), texts)


def message(tx: Tx, incident: Incident, texts: Texts, zone: tzinfo, *, with_cause: bool = True) -> Markdown:
    alerts = incidents.alerts_of(tx, incident.id)
    head = texts(f"alerts.head_{state(incident)}", title=title(alerts, texts), number=incident.id)
    lines = [times(tx, incident, texts, zone)]
    if not any(each.hosts for each in alerts) and (places := _places(alerts[0])):
        lines.append(texts("alerts.unknown_host", host=places[0]))
    lines += [texts("alerts.flaps", count=incident.flaps)] if incident.flaps else []
    lines += [texts("alerts.cause", cause=found)] if with_cause and (found := cause(incident)) else []
    lines += [texts(key, number=incident.id)] if (key := _progress(tx, incident)) else []
    for plan in filter(None, (ledger.get(tx, slug) for slug in list(incident.plans)[-MOST_LINES:])):
        lines.append(texts("alerts.plan", slug=plan.slug, state=Phrase(f"plans.state_{plan.state}")))
    lines += [texts("alerts.waiting_to_clear")] if incident.ran and incident.firing else []
    return paragraphs("\n".join([head, *_alert_lines(alerts, texts)]), "\n".join(lines), *incident.remarks)


def diagnosis(found: Diagnosis, texts: Texts) -> Markdown:
    evidence = [texts("alerts.evidence"), *(f"- {_with_code(each)}" for each in found.evidence)]
    unsure = texts("alerts.unsure", unsure=_with_code(found.unsure)) if found.unsure else ""
    if not found.evidence:  # the model's own words, in place of a report
        return Markdown(_defused(found.cause))
    return paragraphs(texts("alerts.cause", cause=_with_code(found.cause)), "\n".join(evidence), unsure)


def cause(incident: Incident) -> str:
    """Only one that was reported as such: a model's last words may well be "I don't know"."""
    found = incident.diagnosis
    return _with_code(found.cause, 200) if found and found.evidence else ""


def listing(
    tx: Tx, listed: Sequence[Incident], texts: Texts, zone: tzinfo, room: int | None = MOST_LISTED
) -> list[str]:
    def line(incident: Incident) -> str:
        about = {"number": incident.id, "title": title_of(tx, incident, texts)}
        began = f"{datetime.fromtimestamp(incident.began_at, zone):%Y-%m-%d %H:%M}"
        return texts(f"alerts.line_{state(incident)}", **about, began=began)

    lines = list(map(line, listed[:room]))
    more = [texts("alerts.more", count=len(listed) - len(lines))] if len(listed) > len(lines) else []
    return [*(f"- {each}" for each in lines), *(f"\n{each}" for each in more)]


def state(incident: Incident) -> str:
    if incident.firing:
        return "firing"
    return "closed" if incident.closed_by else "superseded" if incident.superseded else "resolved"


def times(tx: Tx, incident: Incident, texts: Texts, zone: tzinfo) -> Markdown:
    minutes = max(1, round((incident.ended_at - incident.began_at) / 60))
    length, name = texts.length(60 * minutes), people.name_of(tx, incident.closed_by)
    began = datetime.fromtimestamp(incident.began_at, zone)
    return texts(f"alerts.time_{state(incident)}", began=began, length=length, name=name)


def one_line(text: str, longest: int) -> str:
    line = _defused(" ".join(text.split()))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def is_investigated(tx: Tx, incident: Incident) -> bool:
    """Just now."""
    found = subagents.get(tx, incident.investigation)
    return bool(found and found.state in subagents.UNSETTLED)


def _progress(tx: Tx, incident: Incident) -> str:
    if is_investigated(tx, incident):
        return "alerts.investigating"
    if not incident.firing or incident.diagnosis:
        return ""
    if incident.not_investigated or incident.investigation:
        return incident.not_investigated or "alerts.unfinished"
    return "" if incident.announced else "alerts.over_cap"


def _alert_lines(alerts: Sequence[StoredAlert], texts: Texts) -> list[str]:
    if not alerts[1:]:
        return [escape(summary) for summary in [one_line(alerts[0].alert.summary, 400)] if summary]
    alike: dict[tuple[bool, str], list[StoredAlert]] = {}
    for each in sorted(alerts, key=lambda each: not each.alert.firing):
        alike.setdefault((each.alert.firing, each.alert.name), []).append(each)
    is_mixed, lines = len({firing for firing, _ in alike}) > 1, []
    for (firing, _), same in list(alike.items())[:MOST_LINES]:
        about = texts.plain("alerts.is_over") if is_mixed and not firing else one_line(same[0].alert.summary, 120)
        count = f" ({len(same)}×)" if same[1:] else ""
        lines.append(f"- {escape(title(same, texts))}{count}{escape(about and f': {about}')}")
    more = [f"- {texts('alerts.more', count=len(alike) - MOST_LINES)}"] if len(alike) > MOST_LINES else []
    return lines + more


def _places(stored: StoredAlert) -> tuple[str, ...]:
    """Where no host of ours is meant, what the alert itself says."""
    said = filter(None, map(stored.alert.labels.get, ("host", "hostname", "instance")))
    return stored.hosts or tuple(one_line(place, 40) for place in said)[:1]


def _with_code(text: str, longest: int = 700) -> Markdown:
    """A model's line, of whose Markdown only `code` is kept."""
    parts = re.split("(`[^`]+`)", one_line(text, longest))
    return Markdown("".join(part if place % 2 else escape(part) for place, part in enumerate(parts)))


def _defused(text: str) -> str:
    return _PLAN_FILE.sub(r"\1 \2", text)
