"""Slack's Web API: who we are, how fast we may call, and what its errors mean."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from bot.bus.channel import RetryLater, Undeliverable
from bot.bus.pacing import Pace
from bot.channels.slack.settings import SlackConfig
from bot.domain.chat import Attachment
from bot.domain.problem import Problem

BURST = 8
SECONDS_A_MESSAGE = 1.0
SLACK_DOMAINS = (".slack.com", ".slack-gov.com")

_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"}
_LIMITED = {"ratelimited", "rate_limited"}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}


class Refused(Undeliverable):
    """Slack understood the call and said no."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class BadToken(RetryLater):
    """Messages wait for the owner to mend the token."""


@dataclass(frozen=True)
class Identity:
    user: str
    name: str
    team: str


class FormClient(AsyncWebClient):
    """Posts arguments as a form, like the SDK's blocking client. The async one puts them in the URL, where proxies log
    them and Slack-compatible servers don't look."""

    async def api_call(self, api_method: str, **request: Any) -> AsyncSlackResponse:
        if form := request.pop("params", None):
            form = {name: int(value) if isinstance(value, bool) else value for name, value in form.items()}
            token = {"token": form.pop("token")} if "token" in form else {}  # the SDK moves this to a header
            request |= {"http_verb": "POST", "params": token, "data": form}
        return await super().api_call(api_method, **request)


def new_pace() -> Pace:
    return Pace(lambda chat: (1 / SECONDS_A_MESSAGE, BURST))


class Api:
    def __init__(self, config: SlackConfig, pace: Pace | None = None) -> None:
        self._config, self.pace = config, pace or new_pace()
        self.session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30), trust_env=True)
        # The outbox retries, and knows what has been sent; the SDK must not.
        self.web = FormClient(
            config.bot_token, config.api_url.rstrip("/") + "/", session=self.session, retry_handlers=[]
        )
        self.web.proxy = None  # the session finds the proxy itself and, unlike the SDK, honours NO_PROXY
        self.me = Identity("", "planbot", "")

    async def call(self, method: Callable[..., Awaitable[AsyncSlackResponse]], /, **arguments: Any) -> dict[str, Any]:
        """Raises RetryLater or Refused. After a 429, nothing goes to that chat until the wait is over."""
        place = arguments.get("channel") or arguments.get("channel_id") or method.__name__
        if (wait := self.pace.closed_for(place)) > 0:
            raise RetryLater("ratelimited", wait)
        try:
            answer = (await method(**arguments)).data
        except SlackApiError as error:
            raise self._meaning(error.response, place) from None
        except (SlackClientError, aiohttp.ClientError, OSError, ValueError, AttributeError, TypeError) as error:
            # The last three are how the SDK reports an answer that is not a JSON object.
            raise RetryLater(str(error) or type(error).__name__) from error
        if not isinstance(answer, dict):
            raise RetryLater("the answer is not JSON")
        return answer

    async def sign_in(self) -> str:
        """Try the tokens. Returns Socket Mode's URL, or "" if events come over HTTP."""
        if not self.me.user:
            await self._identify()
        return await self._socket_url() if self._config.app_token else ""

    async def _identify(self) -> None:
        try:
            answer = await self.call(self.web.auth_test)
        except (BadToken, Refused) as refusal:
            raise Problem("slack.bad_bot_token", reason=str(refusal)) from None
        if not answer.get("user_id"):
            raise Problem("slack.bad_bot_token", reason="not_allowed_token_type")
        self.me = Identity(answer["user_id"], answer.get("user", self.me.name), answer.get("team_id", ""))

    async def _socket_url(self) -> str:
        try:
            return str((await self.call(self.web.apps_connections_open, app_token=self._config.app_token)).get("url"))
        except (BadToken, Refused) as refusal:
            raise Problem("slack.bad_app_token", reason=str(refusal)) from None

    async def download(self, attachment: Attachment) -> bytes:
        if not attachment.ref:
            raise Problem("slack.file_forbidden", name=attachment.name)
        if not self.is_slack(attachment.ref):
            raise Problem("slack.file_elsewhere", name=attachment.name)
        # aiohttp drops this header when a redirect leaves the origin.
        headers = {"Authorization": f"Bearer {self._config.bot_token}"}
        try:
            async with self.session.get(attachment.ref, headers=headers, timeout=aiohttp.ClientTimeout(120)) as answer:
                answer.raise_for_status()
                content = await answer.read()
        except (aiohttp.ClientError, OSError) as error:
            reason = getattr(error, "status", type(error).__name__)
            raise Problem("slack.download_failed", name=attachment.name, reason=reason) from error
        # Without the scope, Slack answers 200 with its sign-in page.
        if answer.content_type == "text/html" and len(content) != attachment.size:
            raise Problem("slack.file_forbidden", name=attachment.name)
        return content

    def is_slack(self, link: str) -> bool:
        try:
            url = URL(link)
            if url.origin() == URL(self._config.api_url).origin():
                return True
        except ValueError:
            return False
        return url.scheme == "https" and f".{url.host}".endswith(SLACK_DOMAINS)

    def _meaning(self, response: Any, place: str) -> Exception:
        status = getattr(response, "status_code", None) or response.status
        data = getattr(response, "data", None)
        code = str(data.get("error", "")) if isinstance(data, dict) else ""
        if status == 429 or code in _LIMITED:
            wait = _retry_after(response.headers)
            self.pace.close(place, wait)
            return RetryLater("ratelimited", wait)
        if code in _BAD_TOKEN:
            return BadToken(code)
        if status >= 500 or not code or code in _PASSING:
            return RetryLater(code or f"HTTP {status} without an answer from Slack")
        return Refused(code)


def _retry_after(headers: Mapping[str, str]) -> float:
    try:
        return min(max(0.1, float(headers.get("Retry-After", ""))), 3600)
    except ValueError:
        return 5
