"""What a host, a group and a variable may be called, and what they may hold. A fault is a ValueError."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

# Python calls these printable, but they show as nothing: joiners, fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


class BadSetting(ValueError):
    """Found in the config as a whole, so it says which key it is about."""

    def __init__(self, path: tuple[str, ...], reason: str) -> None:
        super().__init__(reason)
        self.path = path


class BadGroup(BadSetting):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(("groups", name), reason)
        self.name = name


def host_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name) or name == "local":
        raise ValueError(f"the name {name!r} must be letters, digits, dots and dashes, and not 'local'")
    return name


def variable_name(name: str) -> str:
    if name.lower() == "name":
        raise ValueError("{{host:name}} is always the host's own name. Call this variable something else")
    if not re.fullmatch(r"[A-Za-z_][\w-]*", name):
        raise ValueError("a variable's name is letters, digits, _ and -, and starts with a letter from A to Z or _")
    return name


def variable_value(value: str) -> str:
    """A person approves the value by reading it on a card."""
    if hidden := next((char for char in value if not char.isprintable() or _BLANK.match(char)), None):
        raise ValueError(f"it must be one line of visible text, and has the character U+{ord(hidden):04X}")
    return value


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """The names, by their caseless form."""
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(name.casefold(), []).append(name)
    return found


def check_groups(groups: Mapping[str, Sequence[str]], hosts: Collection[str]) -> None:
    known = spellings([*hosts, *groups])

    def meant(member: str, group: str) -> str:
        if member in hosts or member in groups:
            return member
        if len(alike := known.get(member.casefold(), [])) == 1:
            return alike[0]
        nearest = difflib.get_close_matches(member, [*hosts, *groups], 1)
        advice = "Write a list as [a, b]" if "," in member else "Add it under hosts"
        if nearest and "," not in member:
            advice = f"The nearest is {nearest[0]}"
        raise BadGroup(group, f"{member!r} is neither a host nor a group. {advice}")

    for name, members in groups.items():
        if len(alike := known[name.casefold()]) > 1:
            raise BadGroup(name, f"the {'host' if alike[0] in hosts else 'group'} {alike[0]} has that name. Rename one")
        if name.casefold() in ("local", "localhost"):
            raise BadGroup(name, "that name means the bot's own machine. Rename the group")
        if not members:
            raise BadGroup(name, "the group is empty. List its hosts, or remove it")
    inner_first({name: [meant(each.strip(), name) for each in members] for name, members in groups.items()})


def inner_first(groups: Mapping[str, Iterable[str]]) -> list[str]:
    """Every group and member, each after its own members."""
    try:
        return list(TopologicalSorter(groups).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        raise BadGroup(circle[0], f"a group contains itself: {' → '.join(circle)}") from None
