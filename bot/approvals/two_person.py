"""A question that two different people must answer alike. The first answer waits in the question."""

from typing import Any

from bot.approvals import stops
from bot.approvals.rights import Actor, Rights
from bot.bus.questions import Question
from bot.domain.chat import Address
from bot.store.schema import Tx


def first_answer(actor: Actor, choice: str) -> dict[str, Any]:
    """What to keep in the question's subject."""
    return {"first": actor.person.id, "choice": choice, "first_place": actor.address.key, "first_at": actor.received_at}


def partner(tx: Tx, rights: Rights, actor: Actor, question: Question, choice: str, author: str) -> str:
    """The other person who has chosen the same, unless they have been removed or a stop has come since. Or ""."""
    subject = question.subject
    first: str = subject.get("first", "")
    if subject.get("choice") != choice or first == actor.person.id or not rights.still_counts(first, author):
        return ""
    place, at = subject.get("first_place", question.address.key), subject.get("first_at", question.created_at)
    return "" if stops.covers(tx, Address.parse(place), question.topic, at, at) else first
