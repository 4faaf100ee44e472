"""Who is admitted, who owns the bot, and who may approve."""

from dataclasses import dataclass

from bot.config.schema import Config
from bot.domain.chat import TERMINAL, Sender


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
        platforms = {name: part for name, part in (("telegram", config.telegram), ("slack", config.slack)) if part}
        self._allowed = {f"{name}:{account}" for name, part in platforms.items() for account in part.allow}
        self._owners = {
            self._id(f"{name}:{account}")
            for name, part in platforms.items()
            for account in ([a for a in part.allow if a != "*"][:1] if part.owners is None else part.owners)
        }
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
        accounts = [account for account, name in self._names.items() if name == person] or [person]
        admitted = (self.admit(Sender(*account.split(":", 1))) for account in accounts if ":" in account)
        return max(filter(None, admitted), key=lambda each: each.at_terminal, default=None)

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
