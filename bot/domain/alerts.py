"""An alert, the same from every sender, and what was found out about it. All of it is data."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Alert:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""  # the same whenever this trouble comes; without one, the name and labels stand for it
    started_at: float = 0  # by the sender's clock; 0 if it doesn't say
    firing: bool = True
    group: str = ""  # the sender's own grouping
    link: str = ""

    @property
    def summary(self) -> str:
        return next(filter(None, map(self.annotations.get, ("summary", "description", "message"))), "")


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    evidence: tuple[str, ...] = ()
    unsure: str = ""
