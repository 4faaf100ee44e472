"""Reading what a person wrote out of Slack's markup."""

import re

from bot.channels.slack.api import Identity

COMMAND = "/planbot"

_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_SOMEBODY = r"<(?:@|!subteam\^)[^<>]+>"


def mentions(markup: str, me: Identity) -> bool:
    return bool(re.search(rf"{_mention(me)}|^\s*{_typed_name(me)}", markup))


def addresses_somebody(markup: str) -> bool:
    return bool(re.search(rf"^\s*{_SOMEBODY}|{_SOMEBODY}[\s?!.]*$", markup))


def words(markup: str, me: Identity) -> tuple[str, bool]:
    """The text without the bot's name at either end, and whether it began with that name."""
    rest, began = re.subn(rf"^\s*(?:{_mention(me)}|{_typed_name(me)})[\s,:]*", "", markup)
    rest = re.sub(rf"{_mention(me)}\s*$", "", rest)
    return command(unescape(re.sub(_mention(me), lambda _: f"@{me.name}", rest)).strip()), bool(began)


def command(text: str) -> str:
    """`/planbot name arguments` as `/name arguments`. Any other text stays as it is."""
    found = re.fullmatch(rf"{COMMAND}(?:\s+/?(.*))?", text, re.DOTALL | re.IGNORECASE)
    return f"/{found[1] or 'help'}" if found else text


def unescape(markup: str) -> str:
    # Slack escapes these three only, so any other entity is the person's own text.
    return _MARKUP.sub(_as_typed, markup).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _as_typed(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label or f"@{target[1:]}"
    if not label:
        return target
    made_by_slack = target in (label, f"http://{label}", f"https://{label}") or target.startswith(("mailto:", "tel:"))
    return label if made_by_slack else f"{label} ({target})"


def _mention(me: Identity) -> str:
    return rf"<@{re.escape(me.user)}(?:\|[^<>]*)?>"


def _typed_name(me: Identity) -> str:
    """A command pasted from the bot's own help holds the name as plain text."""
    return rf"@(?i:{re.escape(me.name)}|planbot)(?=[\s,:]|$)"
