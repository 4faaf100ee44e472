"""The list of commands that Telegram's apps offer, in each language."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping, Sequence

from bot.channels.telegram.api import Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json

log = logging.getLogger(__name__)

Menu = Callable[[], Mapping[str, Sequence[tuple[str, str]]]]

PAUSE_SECONDS = 0.3
RETRY_SECONDS = 30
ATTEMPTS = 3


async def publish(api: Api, menu: Menu) -> None:
    await asyncio.sleep(PAUSE_SECONDS)  # messages that waited for the start go first
    try:
        for language, entries in (await asyncio.to_thread(menu)).items():
            if re.fullmatch("[a-z]{2}", language):
                scope = {} if language == "en" else {"language_code": language}
                await _set(api, {"commands": _commands(entries), **scope})
                await asyncio.sleep(PAUSE_SECONDS)
    except Exception as error:
        log.warning("Telegram's command menu was not updated; commands work without it: %s", error)


async def _set(api: Api, params: Json) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            await api.call("setMyCommands", params)
            return
        except ApiError as error:
            if attempt == ATTEMPTS or error.status not in (429, NO_ANSWER):
                raise
            await asyncio.sleep(error.retry_after or RETRY_SECONDS)


def _commands(entries: Sequence[tuple[str, str]]) -> list[Json]:
    """Telegram refuses the whole list over one entry that it dislikes."""
    return [
        {"command": name, "description": description.strip()[:256] or name}
        for name, description in entries
        if re.fullmatch("[a-z0-9_]{1,32}", name)
    ][:100]
