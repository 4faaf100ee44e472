"""The Bolt app: which payload goes where, and when it is acknowledged."""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import ValidationError
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError
from slack_sdk.web.async_client import AsyncWebClient

from bot.bus.channel import Reception
from bot.channels.slack import blocks
from bot.channels.slack.api import Api
from bot.channels.slack.intake import Intake
from bot.channels.slack.payloads import Command, HomeEvent, MessageEvent, Payload, StopEvent, Submission, Tap

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Payload)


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
