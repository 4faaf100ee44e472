"""The jobs of incidents. Each acts on the state that it finds, so one that waits stands for any number of changes."""

from bot.bus import jobs
from bot.domain.chat import Address
from bot.domain.work import Work
from bot.store.schema import Tx


class ShowIncident(Work, kind="show_incident"):
    incident: int


class ShowDigest(Work, kind="show_digest"):
    start: float


class Triage(Work, kind="triage"):
    incident: int
    person: str = ""  # who asked for it, and whose budget pays


def post_once(tx: Tx, chat: Address, lane: str, work: Work, due: float) -> None:
    if not jobs.waiting(tx, chat, lane=lane, limit=1):
        jobs.post(tx, chat, lane, work, due=due)
