"""Telling a model that the sandbox gives a line less than it needs, since the failure then looks like the host's."""

from bot.hosts.sandbox.script import split_pieces
from bot.i18n.texts import ENGLISH
from bot.policy.commands.classify import classify
from bot.policy.commands.loose import outline
from bot.policy.commands.rules import Rules
from bot.policy.commands.verdict import Access
from bot.policy.risks import programs

# The allow-list says so only of the forms that it accepts.
_NEED_SOCKETS = {"curl", "wget", "nc", "dig", "ping", "psql", "mysql", "redis-cli", "systemctl", "docker", "kubectl"}


def lost_access(command: str, rules: Rules) -> str:
    """As in "without sudo and sockets, because of `perl`: …", in English. It is "" if the line gets what it needs."""
    if (verdict := classify(command, rules)).read_only or verdict.reason.key == "policy.too_long":
        return ""
    pieces = {text: classify(text, rules) for text, runs in split_pieces(command) if runs}
    if "sudo" in outline(command).wrappers:
        lost = "sudo and sockets"
    elif any(each.access is not Access.FILES for each in pieces.values()) or _NEED_SOCKETS & {*programs(command)}:
        lost = "sockets and privileged reads"
    else:
        return ""
    unlisted = ", ".join([f"`{text[:80]}`" for text, each in pieces.items() if not each.read_only][:3])
    return f"without {lost}, because of {unlisted or 'its syntax'}: {ENGLISH.tell_plain(verdict.reason)} {verdict.hint}"
