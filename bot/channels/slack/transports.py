"""The two ways that Slack reaches the Bolt app. Each returns or raises when it can no longer hear."""

import asyncio
import json
import logging
from typing import Any

import aiohttp
from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest

from bot.bus.channel import Reception
from bot.channels.slack.api import Api
from bot.channels.slack.directory import PLATFORM
from bot.http.server import serving

log = logging.getLogger(__name__)

PATH = "/slack/events"
PULSE_SECONDS = 15
DRAIN_SECONDS = 3


async def over_socket(app: AsyncApp, api: Api, reception: Reception, url: str) -> None:
    """One connection. The SDK's client would hide a lost one, and retry a spent URL for ever."""
    async with api.session.ws_connect(url, heartbeat=PULSE_SECONDS) as link:
        answers: set[asyncio.Task[None]] = set()
        pulse = asyncio.create_task(_pulse(reception))
        try:
            async for frame in link:
                envelope = _envelope(frame)
                if envelope.get("type") == "disconnect":
                    break
                if envelope.get("type") == "hello" and envelope.get("num_connections", 1) != 1:
                    log.info("This Slack app has other connections open. Slack shares the events among them all.")
                if "envelope_id" in envelope:
                    answers.add(task := asyncio.create_task(_answer(app, link, envelope)))
                    task.add_done_callback(answers.discard)
            if answers:
                await asyncio.wait(answers, timeout=DRAIN_SECONDS)
        finally:
            for task in (pulse, *answers):
                task.cancel()


async def over_http(app: AsyncApp, reception: Reception, listen: str) -> None:
    async def events(request: web.Request) -> web.Response:
        try:
            response = await app.async_dispatch(await to_bolt_request(request))
        except (ValueError, AttributeError, TypeError):
            return web.Response(status=400)
        if response.status == 401:
            log.warning("A request to %s has a wrong signature. Check slack.signing_secret and the clock.", PATH)
        return await to_aiohttp_response(response)

    async with serving(listen, web.post(PATH, events), complaint="slack.cannot_listen"):
        await _pulse(reception)


async def _pulse(reception: Reception) -> None:
    while True:
        try:
            await reception.heard(PLATFORM)
        except Exception:
            log.exception("Could not note that Slack is heard.")
        await asyncio.sleep(PULSE_SECONDS)


def _envelope(frame: aiohttp.WSMessage) -> dict[str, Any]:
    try:
        envelope = json.loads(frame.data)
    except (ValueError, TypeError):
        envelope = None
    return envelope if isinstance(envelope, dict) else {}


async def _answer(app: AsyncApp, link: aiohttp.ClientWebSocketResponse, envelope: dict[str, Any]) -> None:
    try:
        response = await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=envelope.get("payload") or {}))
        if response.status == 200:
            payload = {"payload": json.loads(response.body)} if response.body else {}
            await link.send_json({"envelope_id": envelope["envelope_id"], **payload})
    except Exception as error:
        log.warning("A delivery from Slack was not acknowledged: %r", error)
