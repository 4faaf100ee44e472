"""Listening to a platform that takes only one listener at a time."""

import asyncio
import logging

from bot.bus.channel import Channel, Reception
from bot.bus.presence import Presence
from bot.domain.waiting import cancel
from bot.telemetry.health import Health

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.25


async def in_turn(channel: Channel, reception: Reception, presence: Presence, health: Health) -> None:
    """Listen while this worker has that duty, and stand by while another has."""
    route = channel.route
    presence.wanted |= {route}
    await presence.beat_now()
    while True:
        if not presence.has(route):
            log.info("Standing by: this worker handles jobs, and does not poll %s", route)
            health.excuse(route)
            while not presence.has(route):
                await asyncio.sleep(CHECK_SECONDS)
            log.info("This worker polls %s now", route)
        health.expect(route)
        listener = asyncio.create_task(channel.listen(reception))
        try:
            while presence.has(route):
                if (await asyncio.wait([listener], timeout=CHECK_SECONDS))[0]:
                    return listener.result()
        finally:
            await cancel(listener)
