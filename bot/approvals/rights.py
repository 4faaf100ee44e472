"""Who is admitted, and who may decide what. Chat, command line and schedule all come here."""

from dataclasses import dataclass

from bot.config.schema import Config
from bot.domain.chat import TERMINAL, Address, Sender
from bot.domain.problem import Problem
from bot.i18n.texts import Texts


@dataclass(frozen=True)
class Person:
    id: str  # their name under `people`, else their account
    owner: bool = False
    at_terminal: bool = False


class People:
    def __init__(self, config: Config) -> None:
        self._names = {
            f"{platform}:{account}": name
            for name, accounts in config.people.items()
            for platform, account in accounts.model_dump(exclude_none=True).items()
        }
        platforms = config.platforms
        self._allowed = {f"{name}:{account}" for name, part in platforms.items() for account in part.allow}
        self._owners = {self._id(f"{name}:{a}") for name, part in platforms.items() for a in part.owner_ids}
        named = {name: part.approvers for name, part in platforms.items() if part.approvers is not None}
        # One list for all platforms, or an author could get round it by changing to another.
        self._approvers = {self._id(f"{name}:{a}") for name, ids in named.items() for a in ids} if named else None

    def admit(self, sender: Sender) -> Person | None:
        person = self._id(sender.account)
        if sender.platform == TERMINAL:
            return Person(person, owner=True, at_terminal=True)
        if self._allowed.isdisjoint({sender.account, f"{sender.platform}:*"}):
            return None
        return Person(person, owner=person in self._owners)

    def find(self, person: str) -> Person | None:
        """For what a person set up or approved earlier, which lapses if they have been removed since."""
        admitted = map(self.admit, self.accounts(person))
        return max(filter(None, admitted), key=lambda each: each.at_terminal, default=None)

    def accounts(self, person: str) -> list[Sender]:
        accounts = [account for account, name in self._names.items() if name == person] or [person]
        return [Sender(*account.split(":", 1)) for account in accounts if ":" in account]

    def everyone(self) -> set[Person]:
        """All the admitted whom the config mentions. An id that ends in `:*` stands for any number."""
        mentioned = {*map(self._id, self._allowed), *self._names.values(), *self._owners, *(self._approvers or ())}
        return set(filter(None, map(self.find, mentioned)))

    def may_approve(self, person: Person, author: str, *, second: bool = False) -> bool:
        """`second` is for a plan that needs two people, which its author alone could never give it."""
        if person.at_terminal:  # they can open the database itself
            return True
        if self._approvers is not None:
            return person.id in self._approvers or f"{person.id.partition(':')[0]}:*" in self._approvers
        nobody_in_a_chat = not author or author.startswith(f"{TERMINAL}:")
        return person.id == author or (person.owner and (second or nobody_in_a_chat))

    def _id(self, account: str) -> str:
        return self._names.get(account, account)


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
            raise Refused("chat.not_approver" if author else "chat.not_approver_or_owner", actor, action, slug)

    def require_owner(self, actor: Actor, action: str, slug: str = "", key: str = "chat.owner_only") -> None:
        if not actor.person.owner:
            raise Refused(key, actor, action, slug)

    def still_counts(self, person: str, author: str, *, second: bool = True) -> bool:
        """Whether a yes that this person gave earlier would be taken today."""
        found = self.people.find(person)
        return found is not None and self.people.may_approve(found, author, second=second)
