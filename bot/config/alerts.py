"""The settings under `alerts`."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from bot.config.fields import Listen, Positive, Section, Token, Word, Words, shaped

SourceName = Annotated[str, shaped(r"[A-Za-z0-9_-]{1,64}", "the name {!r} must be letters, digits and dashes")]
Header = Annotated[str, shaped(r"[A-Za-z0-9-]*", "{!r} is not the name of an HTTP header")]


class AlertSource(Section):
    token: Token
    chat: str  # such as telegram:111
    format: Annotated[Literal["alertmanager", "grafana", "uptime-kuma", "generic"], Word] = "alertmanager"
    signing_secret: Token = ""
    signature_header: Header = "X-Grafana-Alerting-Signature"
    timestamp_header: Header = ""

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if not self.token:
            raise ValueError("its token is empty, which would let anybody post. Make one with `openssl rand -hex 24`")
        if self.format != "grafana" and (self.signing_secret or self.timestamp_header):
            raise ValueError("only Grafana signs its alerts. Set format: grafana, or remove the signature's settings")
        return self


class Alerts(Section):
    listen: Listen = "127.0.0.1:9095"
    sources: dict[SourceName, AlertSource] = {}
    host_labels: Words = ("host", "hostname", "instance", "node", "nodename", "server", "target", "url")
    investigations_per_hour: Positive = 10
    tokens_per_hour: Positive = 2_000_000
    clear_minutes: Positive = 10  # Alertmanager alone may take 5 to send a resolution
