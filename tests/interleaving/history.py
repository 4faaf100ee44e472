"""What people sent, what they read and what the host saw, on one clock. None of it is the bot's own record."""

import math
import re
from dataclasses import dataclass, field

from tests.interleaving.host import Attempt

SLUGS = ("alpha", "beta")
APPROVERS, BYSTANDER, GROUP = (1, 2), 3, -5
EVERYONE = (*APPROVERS, BYSTANDER)
_CARD = re.compile(r"(?:.+: (?=.+\n\n# ))?(\w+) edition (\d+)(?: \(revision|\n\n# )")  # or the whole text, from /show


@dataclass(eq=False)
class Sent:
    at: float
    person: int
    chat: int
    words: str
    means: set[str]  # any of run, approve, go on, undo and stop
    slug: str = ""  # if it names one, or its button's message does
    under: str = ""  # the text above its button

    def is_about(self, slug):
        return self.slug in ("", slug)


@dataclass(frozen=True)
class Read:
    at: float
    chat: int
    text: str


@dataclass(frozen=True)
class Lull:
    """At some moment in this span the bot had answered everything, and delivered all that it had to say."""

    start: float
    end: float
    idle: bool  # no run was at work either


@dataclass
class History:
    two_person: bool
    sent: list[Sent] = field(default_factory=list)
    read: list[Read] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    lulls: list[Lull] = field(default_factory=list)
    starts: list[tuple[float, tuple[int, ...]]] = field(default_factory=list)  # when, and with which approvers
    actions: list[tuple[float, str]] = field(default_factory=list)
    edits: list[tuple[float, str, int]] = field(default_factory=list)

    @property
    def crashes(self):
        return [at for at, _ in self.starts[1:]]

    def of(self, slug):
        return [each for each in self.attempts if each.slug == slug]

    def answered(self, sent, *, idle=False):
        """By when the bot had dealt with it; with `idle`, also with any run that it set going."""
        return next((lull.end for lull in self.lulls if lull.start > sent.at and lull.idle >= idle), math.inf)

    def written_after(self, read):
        """The earliest that the bot can have decided to say this."""
        return max((lull.start for lull in self.lulls if lull.end < read.at), default=0)

    def admitted(self, person, since, until):
        """For each start of the bot that was in force in that span, whether this person could approve."""
        spans = zip(self.starts, [*self.crashes, math.inf], strict=True)
        return [person in allowed for (start, allowed), end in spans if start <= until and since <= end]

    def __str__(self):
        events = [(at, f"START with the approvers {allowed}") for at, allowed in self.starts]
        events += [(at, f"EDIT {slug} edition {edition}") for at, slug, edition in self.edits]
        events += [(s.at, f"{s.person} in {s.chat}: {s.words} {_brief(s.under)[:70]}") for s in self.sent]
        events += [(read.at, f"    bot in {read.chat}: {_brief(read.text)}") for read in self.read]
        events += [(each.began, f"        HOST {each} began") for each in self.attempts]
        events += [(each.ended, f"        HOST {each} {each.outcome}") for each in self.attempts if each.outcome]
        return "\n".join(f"{self.clock(at)} {text}" for at, text in sorted(events))

    def clock(self, at):
        return f"{at - self.starts[0][0]:7.3f}"


def edition_in(text):
    """The first that it names, since a card goes on to show what has changed."""
    return int(found[1]) if (found := re.search(r" edition (\d+)", text)) else None


def card_of(text):
    return (found[1], int(found[2])) if (found := _CARD.match(text)) else None


def _brief(text):
    return text.partition("\n")[0] if card_of(text) else " ".join(text.split())[:330]
