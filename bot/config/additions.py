"""A new server or person, from what was typed to a change of the config. No `${NAME}` gets through."""

import ipaddress
import re
from contextlib import suppress

from bot.config import platforms
from bot.config.edit import Change
from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem

_LOGIN = re.compile(r"(?:(\w[\w.@-]{0,63})@)?(?:(\w[\w.-]{0,252})|\[([\da-fA-F:.]+)\])(?::(\d{1,5}))?", re.ASCII)


def host_name(config: Config, name: str) -> str:
    return _free(name, "local", "localhost", *config.hosts, *config.groups)


def login(typed: str) -> Change:
    """From `[user@]address[:port]`."""
    if found := _LOGIN.fullmatch(typed):
        user, address, ipv6, port = found.groups()
        with suppress(ValueError):
            if ipv6 or re.fullmatch(r"[\d.]+", address):
                ipaddress.ip_address(ipv6 or address)
            if 0 < int(port or 22) < 65536:
                return {"address": ipv6 or address, "port": port, "user": user}
    raise Problem("setup.bad_login", text=typed[:80])


def platform_of(config: Config, account: str) -> str:
    for name, part in config.platforms.items():
        if re.fullmatch(part.account_shape, account):
            return name
    for name, kind in platforms.ranked(platforms.names()).items():
        if re.fullmatch(kind.account_shape, account):
            raise Problem("setup.no_platform", platform=name.title())
    raise Problem("setup.bad_id", text=account[:80])


def name_of(config: Config, platform: str, account: str) -> str:
    return next((name for name, accounts in config.people.items() if (platform, account) in accounts), "")


def person(config: Config, account: str, name: str, approver: bool) -> Change:
    """Somebody who is admitted already can only be made an approver."""
    part = config.platforms[platform := platform_of(config, account)]
    admitted, known_as = bool({account, "*"} & {*part.allow}), name_of(config, platform, account)
    change: Change = {platform: {} if admitted else {"allow": [account]}}
    if name and name != known_as:
        if admitted or known_as:  # under a new name they could second their own approval
            raise Problem("setup.no_renaming", id=account)
        change["people"] = {_free(name, *config.people): {platform: account}}
    if approver and not {account, "*"} & {*(part.approvers or ())}:
        first = all(each.approvers is None for each in config.platforms.values())
        for other, each in config.platforms.items():  # a first list of approvers must not shut the owners out
            ids = [*(each.owner_ids if first else ()), *[account] * (other == platform)]
            change.setdefault(other, {}).update({"approvers": list(dict.fromkeys(ids))} if ids else {})
    if not change[platform]:
        raise Problem("setup.person_exists", id=account)
    return change


def consequences(before: Config, after: Config, account: str) -> list[Phrase]:
    """The question to ask before a person is added, and what else would follow."""
    part = after.platforms[platform := platform_of(after, account)]
    role = "owner" if account in part.owner_ids else "approver" if account in (part.approvers or ()) else "member"
    who = f"{name} ({account})" if (name := name_of(after, platform, account)) else account
    said = [Phrase("setup.ask_person", who=who, platform=platform.title(), role=Phrase(f"setup.{role}"))]
    if part.approvers is not None and all(each.approvers is None for each in before.platforms.values()):
        said.append(Phrase("setup.first_approver"))
    return said


def _free(name: str, *taken: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", name):
        raise Problem("setup.bad_name", text=name[:80])
    if name.casefold() in map(str.casefold, taken):
        raise Problem("setup.name_taken", name=name)
    return name
