"""Receiving by webhook. An update is answered with 200 only once it is stored; Telegram repeats the others."""

import asyncio
import hmac
import logging
import time

from aiohttp import web

from bot.channels.telegram.api import Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError
from bot.channels.telegram.intake import Intake, Trouble
from bot.channels.telegram.settings import Webhook
from bot.channels.telegram.updates import WANTED
from bot.domain.problem import Problem
from bot.http.server import ANY_PATH, serving

log = logging.getLogger(__name__)

CHECK_SECONDS = 20
RECENT_SECONDS = 300


class WebhookServer:
    def __init__(self, config: Webhook, api: Api, intake: Intake) -> None:
        self._config, self._api, self._intake = config, api, intake

    async def serve(self, trouble: Trouble) -> None:
        route = web.post(ANY_PATH, self._accept)  # a proxy in front may change the path
        while True:
            try:
                async with serving(self._config.listen, route, complaint="telegram.cannot_listen"):
                    await self._stay_registered(trouble)
            except Problem as problem:
                await trouble.outlast(problem)

    async def _stay_registered(self, trouble: Trouble) -> None:
        registered = False
        while True:
            try:
                if not registered:
                    await self._register()
                    registered = True
                await self._check()
                trouble.over()
                await asyncio.sleep(CHECK_SECONDS)
            except Exception as error:
                await trouble.outlast(error)

    async def _register(self) -> None:
        # One connection keeps messages in the order in which they were written.
        params = {"url": self._config.url, "secret_token": self._config.secret, "max_connections": 1}
        try:
            await self._api.call("setWebhook", params | {"allowed_updates": WANTED})
        except ApiError as error:
            if error.status == 400:
                raise Problem("telegram.webhook_failing", reason=str(error)) from None
            raise

    async def _check(self) -> None:
        """Silence means either that nobody writes or that Telegram can't reach us. Ask which."""
        info = await self._api.call("getWebhookInfo", {})
        if not isinstance(info, dict) or "url" not in info:
            raise ApiError(NO_ANSWER, "the answer describes no webhook")
        if info["url"] != self._config.url:
            raise Problem("telegram.webhook_taken")
        if not info.get("pending_update_count"):
            await self._intake.heard()
        elif time.time() - info.get("last_error_date", 0) < RECENT_SECONDS:  # Telegram keeps old errors on show
            raise Problem("telegram.webhook_failing", reason=info.get("last_error_message", ""))

    async def _accept(self, request: web.Request) -> web.Response:
        secret = request.headers.get("X-Telegram-Bot-Api-Secret-Token", "")
        if not hmac.compare_digest(secret.encode(errors="replace"), self._config.secret.encode()):
            return web.Response(status=403)
        try:
            update = dict(await request.json())
        except (ValueError, TypeError):
            return web.Response(status=400)
        try:
            await self._intake.store([update])
        except Exception as error:
            log.error("Can't store a Telegram update, so Telegram will repeat it: %s", error)
            return web.Response(status=503)
        return web.Response()
