"""Who may decide what. Chat, command line and schedule all come here."""

from dataclasses import dataclass

from bot.approvals.people import People, Person
from bot.config.schema import Config
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.i18n.texts import Texts


@dataclass(frozen=True)
class Actor:
    """Who asks for something, where and when."""

    person: Person
    address: Address
    language: str
    received_at: float
    sent_at: float  # by the platform's clock; for a tap, the earliest that it can have been
    anonymous: bool = False

    @property
    def texts(self) -> Texts:
        return Texts(self.language, self.address.platform)


class Refused(Problem):
    """Raised, so that nothing of the attempt is stored. Whoever reports it puts it on record."""

    def __init__(self, key: str, actor: Actor, action: str, slug: str = "") -> None:
        super().__init__(key)
        self.person, self.action, self.slug = actor.person.id, action, slug


class Rights:
    def __init__(self, config: Config) -> None:
        self.people, self.needed = People(config), config.approvals_needed

    def require(self, actor: Actor, author: str, action: str, slug: str = "", *, second: bool = False) -> None:
        if actor.anonymous or not self.people.may_approve(actor.person, author, second=second):
            raise Refused("chat.not_approver", actor, action, slug)

    def require_owner(self, actor: Actor, action: str, slug: str = "", key: str = "chat.owner_only") -> None:
        if not actor.person.owner:
            raise Refused(key, actor, action, slug)

    def still_counts(self, person: str, author: str, *, second: bool = True) -> bool:
        """Whether a yes that this person gave earlier would be taken today."""
        found = self.people.find(person)
        return found is not None and self.people.may_approve(found, author, second=second)
