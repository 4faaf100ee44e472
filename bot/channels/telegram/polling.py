"""Long polling: fetch, store, and only then confirm. The libraries' own loops confirm first, and lose messages."""

import asyncio
import time

from bot.channels.telegram.api import CALL_SECONDS, Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json
from bot.channels.telegram.intake import Intake, Trouble
from bot.channels.telegram.updates import WANTED, album_of

POLL_SECONDS = 25
SHORTEST_EMPTY_POLL_SECONDS = 0.5
BATCH = 100
ALBUM_SECONDS = 1.0


async def poll(api: Api, intake: Intake, trouble: Trouble) -> None:
    offset: int | None = None
    while True:
        try:
            offset = await _poll_once(api, intake, offset)
            trouble.over()
        except Exception as error:
            await trouble.outlast(error)


async def _poll_once(api: Api, intake: Intake, offset: int | None) -> int | None:
    # After an absence, an empty answer marks where the backlog ends, so don't wait for one.
    wait = POLL_SECONDS if intake.caught_up else 0
    params: Json = {"timeout": wait, "limit": BATCH, "allowed_updates": WANTED}
    if offset is not None:
        params["offset"] = offset
    began = time.monotonic()
    if updates := await _fetch(api, params):
        backlog = len(updates) >= BATCH
        updates = await _with_whole_albums(api, params, updates)
        await intake.store(updates)
        if intake.caught_up and not backlog:
            await intake.heard()
        return int(updates[-1]["update_id"]) + 1
    await intake.heard()
    if wait:  # some servers answer at once instead of waiting
        await asyncio.sleep(began + SHORTEST_EMPTY_POLL_SECONDS - time.monotonic())
    # All is confirmed. After an idle week ids start anywhere, and the old offset could discard a new message.
    return None


async def _fetch(api: Api, params: Json) -> list[Json]:
    batch = await api.call("getUpdates", params, params["timeout"] + CALL_SECONDS)
    if not isinstance(batch, list):
        raise ApiError(NO_ANSWER, "the answer is not a list of updates")
    return [update for update in batch if isinstance(update, dict) and isinstance(update.get("update_id"), int)]


async def _with_whole_albums(api: Api, params: Json, updates: list[Json]) -> list[Json]:
    """An album's files arrive one by one. Asking again from the same offset confirms none of them."""
    while album := album_of(updates[-1]):
        if len(updates) >= BATCH:
            return updates[: [*map(album_of, updates)].index(album)] or updates
        await asyncio.sleep(ALBUM_SECONDS)
        if len(more := await _fetch(api, params | {"timeout": 0})) <= len(updates):
            break
        updates = more
    return updates
