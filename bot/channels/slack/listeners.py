"""The Bolt app, and the two ways that Slack reaches it: which payload goes where, and when it is acknowledged."""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
from aiohttp import web
from pydantic import ValidationError
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError
from slack_sdk.web.async_client import AsyncWebClient

from bot.bus.channel import Reception
from bot.channels.slack import blocks
from bot.channels.slack.api import Api
from bot.channels.slack.directory import PLATFORM
from bot.channels.slack.intake import Intake
from bot.channels.slack.payloads import Command, HomeEvent, MessageEvent, Payload, StopEvent, Submission, Tap
from bot.http.server import serving

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Payload)
PATH = "/slack/events"
PULSE_SECONDS = 15
DRAIN_SECONDS = 3


def bolt_app(api: Api, intake: Intake, reception: Reception, signing_secret: str) -> AsyncApp:
    app = _bare_app(api, signing_secret)

    def listener(shape: type[P], take: Callable[[P, Reception], Awaitable[blocks.Json | None]]) -> Any:
        async def acknowledge_once_taken(body: blocks.Json) -> BoltResponse:
            answer = await take(shape.model_validate(body.get("event", body)), reception)
            return BoltResponse(status=200, body=answer or "")

        return acknowledge_once_taken

    app.event("message")(listener(MessageEvent, intake.message))
    app.event("app_mention")(listener(MessageEvent, intake.message))
    app.event("agent_session_stopped")(listener(StopEvent, intake.stop))
    app.event("app_home_opened")(listener(HomeEvent, intake.home))
    app.command(re.compile("/.+"))(listener(Command, intake.command))
    app.action(re.compile(f"^({blocks.TAP}|{blocks.ASK}):"))(listener(Tap, intake.tap))
    app.view(blocks.DIALOG)(listener(Submission, intake.submission))
    app.error(_answer_to_failure)
    return app


def _bare_app(api: Api, signing_secret: str) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        # Bolt's own would call Slack while an event waits.
        return AuthorizeResult(enterprise_id=None, team_id=api.me.team, bot_user_id=api.me.user)

    # Bolt warns that it ignores SLACK_BOT_TOKEN, which we read through the config.
    quiet = logging.getLogger(f"{__name__}.bolt")
    quiet.setLevel(logging.ERROR)
    return AsyncApp(
        name="planbot",
        logger=quiet,
        client=AsyncWebClient(base_url=api.web.base_url),
        authorize=authorize,
        signing_secret=signing_secret,
        request_verification_enabled=bool(signing_secret),
        process_before_response=True,
        raise_error_for_unhandled_request=True,
        attaching_conversation_kwargs_enabled=False,
    )


async def _answer_to_failure(error: Exception) -> BoltResponse:
    """Acknowledge what a second delivery would not mend, and nothing else."""
    if isinstance(error, BoltUnhandledRequestError):
        refused = error.current_response is not None and error.current_response.status == 401
        return BoltResponse(status=401 if refused else 200)
    if isinstance(error, ValidationError):
        log.warning("Slack sent a malformed %s, which is skipped.", error.title)
        return BoltResponse(status=200)
    log.error("A delivery from Slack was not stored, and is not acknowledged: %r", error)
    return BoltResponse(status=500)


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
