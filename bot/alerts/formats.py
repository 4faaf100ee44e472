"""Reading each sender's request body. Fields that we don't know are ignored, since senders keep adding them."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from bot.domain.alerts import Alert

MOST_ALERTS = 5000
_STATES = {"down": "firing", "alerting": "firing", "problem": "firing", "up": "resolved", "ok": "resolved"}
_KUMA_DOWN, _KUMA_UP = 0, 1  # the others are pending and maintenance


class BadBody(Exception):
    pass


class TooMany(BadBody):
    pass


def _state(word: Any) -> Any:
    return _STATES.get(word := word.strip().lower(), word) if isinstance(word, str) else word


Status = Annotated[Literal["firing", "resolved"], BeforeValidator(_state)]
Values = dict[str, Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value))]]


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, given: Any) -> Any:
        return {name: it for name, it in given.items() if it not in (None, "")} if isinstance(given, dict) else given


class _PrometheusAlert(_Part):
    status: Status
    labels: Values
    annotations: Values = {}
    started_at: datetime | None = Field(None, alias="startsAt")
    fingerprint: str = ""
    link: str = Field("", alias="generatorURL")
    values: str = Field("", alias="valueString")  # Grafana's


class _PrometheusGroup(_Part):
    alerts: list[_PrometheusAlert]
    key: str = Field("", alias="groupKey")
    truncated: int = Field(0, alias="truncatedAlerts")

    def read(self) -> list[Alert]:
        left_out = {"left_out_by_the_sender": f"{self.truncated} more alerts"} if self.truncated else {}
        return [
            Alert(
                each.labels.get("alertname") or "Alert",
                {name: value for name, value in each.labels.items() if name != "alertname"},
                each.annotations | {"values": each.values} | left_out,
                each.fingerprint,
                _seconds(each.started_at),
                each.status == "firing",
                self.key,
                each.link,
            )
            for each in self.alerts
        ]


class _Monitor(_Part):
    id: str
    name: str
    type: str = ""
    url: str = ""
    hostname: str = ""
    port: str = ""


class _Heartbeat(_Part):
    status: int
    msg: str = ""


class _Kuma(_Part):
    msg: str
    monitor: _Monitor | None = None
    heartbeat: _Heartbeat | None = None

    def read(self) -> list[Alert]:
        monitor, beat = self.monitor, self.heartbeat
        if not (monitor and beat):  # a test, or a certificate that will expire
            return [Alert("Uptime Kuma", annotations={"summary": self.msg}, fingerprint=self.msg)]
        if beat.status not in (_KUMA_DOWN, _KUMA_UP):
            return []
        # A repeat has a time of its own, so that time is not the alert's start.
        labels, summary = monitor.model_dump(exclude={"id", "name"}), {"summary": beat.msg or self.msg}
        return [Alert(monitor.name, labels, summary, monitor.id, firing=beat.status == _KUMA_DOWN)]


class _Generic(_Part):
    name: str
    status: Status = "firing"
    host: str = ""
    summary: str = ""
    description: str = ""
    labels: Values = {}
    id: str = ""
    started_at: datetime | None = None
    link: str = ""

    def read(self) -> list[Alert]:
        labels = self.labels | ({"host": self.host} if self.host else {})
        about = {"summary": self.summary, "description": self.description}
        start, firing = _seconds(self.started_at), self.status == "firing"
        return [Alert(self.name, labels, about, self.id, start, firing, link=self.link)]


_GENERIC = Annotated[list[_Generic], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
_SHAPES: dict[str, TypeAdapter[Any]] = {
    **dict.fromkeys(("alertmanager", "grafana"), TypeAdapter(_PrometheusGroup)),
    "uptime-kuma": TypeAdapter(_Kuma),
    "generic": TypeAdapter(_GENERIC),
}


def read(format_name: str, body: bytes) -> list[Alert]:
    try:
        found = _SHAPES[format_name].validate_json(body.decode("utf-8-sig", "replace"))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))[:200] or "the body"
        raise BadBody(f"{place}: {error['msg']}. This source expects the format {format_name}.") from None
    alerts = [alert for part in (found if isinstance(found, list) else [found]) for alert in part.read()]
    if len(alerts) > MOST_ALERTS:
        raise TooMany(f"A request may hold {MOST_ALERTS} alerts.")
    return alerts


def _seconds(moment: datetime | None) -> float:
    """Go writes "no time" as the year 1."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment and 1970 < moment.year < 9999 else 0
