"""Whether a tool call runs, asks first or is refused."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from bot.config.schema import Permissions
from bot.domain.problem import Phrase
from bot.domain.turn import Mode


@dataclass(frozen=True)
class Effect:
    """What a call would do. The default is a plain read."""

    permissions: tuple[str, ...] = ()  # the classes that cover it
    changes: bool = False
    summary: Phrase | None = None
    host: str = ""
    paths: tuple[str, ...] = ()  # absolute, with links followed
    command: str = ""
    preview: str = ""  # exactly what would happen, for the person who is asked
    preview_language: str = ""

    @property
    def grants(self) -> tuple[str, ...]:
        """What "allow for this session" would allow."""
        return tuple(f"{permission}@{self.host}" for permission in self.permissions)


@dataclass(frozen=True)
class Standing:
    mode: Mode
    permissions: Permissions
    yolo: bool = False
    allowed: Collection[str] = ()
    in_step: bool = False
    steers: bool = False  # the call touches what steers the bot
    planned_in: str = ""  # a plan that covers the same ground
    two_person: bool = False  # the call's host


class Verdict(Enum):
    ALLOW = auto()
    ASK = auto()
    DENY = auto()


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: Phrase | None = None  # for ASK: why no setting or earlier answer counts
    owner_only: bool = False


def decide(effect: Effect, standing: Standing) -> Ruling:
    """The mode comes first, so that no setting opens Plan or Ask."""
    if effect.changes and standing.mode.read_only:
        return Ruling(Verdict.DENY, Phrase("agent.read_only"))
    settings = [getattr(standing.permissions, permission) for permission in effect.permissions]
    if "never" in settings:
        return Ruling(Verdict.DENY, Phrase("agent.never", permission=effect.permissions[settings.index("never")]))
    if effect.changes and standing.steers:
        return Ruling(Verdict.ASK, Phrase("agent.steers"), owner_only=True)
    if effect.changes and standing.two_person:
        return Ruling(Verdict.ASK, Phrase("agent.two_person"))
    if effect.changes and standing.in_step:
        return Ruling(Verdict.ASK, Phrase("agent.not_in_plan"))
    if effect.changes and standing.planned_in:
        return Ruling(Verdict.ASK, Phrase("agent.planned", slug=standing.planned_in))
    unsettled = [grant for grant, setting in zip(effect.grants, settings, strict=True) if setting == "ask"]
    if standing.yolo or all(grant in standing.allowed for grant in unsettled):
        return Ruling(Verdict.ALLOW)
    return Ruling(Verdict.ASK)
