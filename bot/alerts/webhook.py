"""`POST /alerts/SOURCE`. A request gets 200 only once it is stored, and trouble gets 503, which senders retry."""

import asyncio
import hmac
import logging
import time
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from aiohttp import BasicAuth, web

from bot.alerts import formats
from bot.alerts.intake import Intake
from bot.config.alerts import Alerts, AlertSource
from bot.http.server import serving
from bot.telemetry import metrics

log = logging.getLogger(__name__)

MOST_BYTES = 4 << 20
READ_SECONDS = 30
SIGNED_SECONDS = 300


def receiving(config: Alerts, intake: Intake) -> AbstractAsyncContextManager[None]:
    routes = [
        web.route(method, f"/alerts/{name}", partial(_answer, intake, name, source))
        for name, source in config.sources.items()
        for method in ("POST", "PUT")
    ]
    return serving(config.listen, *routes, complaint="alerts.cannot_listen")


async def _answer(intake: Intake, name: str, source: AlertSource, request: web.Request) -> web.Response:
    try:
        status, text = await _take(intake, name, source, request)
    except (web.HTTPRequestEntityTooLarge, formats.TooMany):
        status, text = 413, f"A request may hold {MOST_BYTES >> 20} MiB and {formats.MOST_ALERTS} alerts."
    except (formats.BadBody, web.RequestPayloadError) as fault:
        status, text = 400, str(fault)
    except Exception as error:
        log.error("Alerts from %s were not stored: %r", name, error)
        status, text = 503, "Not stored. Send it again."
    metrics.count("alert_requests", source=name, status=str(status))
    if status in (400, 401, 413):
        log.warning("Alerts from %s were refused: %r", name, text)
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return web.Response(status=status, text=f"{text}\n", headers=challenge)


async def _take(intake: Intake, name: str, source: AlertSource, request: web.Request) -> tuple[int, str]:
    is_signed = source.format == "grafana" and source.signature_header in request.headers
    if (request.headers.get("Authorization") or not is_signed) and not _has_token(request, source):
        return 401, "The token is wrong. Send it as `Authorization: Bearer TOKEN`."
    if (request.content_length or 0) > MOST_BYTES:
        raise formats.TooMany
    async with asyncio.timeout(READ_SECONDS):
        body = await request.clone(client_max_size=MOST_BYTES + 1).read()
    if (is_signed or source.signing_secret) and not _has_signature(request, body, source):
        return 401, "The signature is missing, wrong or old. Compare the secret, the headers' names and the clocks."
    alerts = await asyncio.to_thread(formats.read, source.format, body)
    await intake.receive(name, alerts)
    return 200, f"Stored: {len(alerts)}."


def _has_token(request: web.Request, source: AlertSource) -> bool:
    scheme, _, given = (header := request.headers.get("Authorization", "")).partition(" ")
    with suppress(ValueError):
        scheme, given = "bearer", BasicAuth.decode(header, "utf-8").password
    return scheme.lower() == "bearer" and _same(given.strip(), source.token)


def _has_signature(request: web.Request, body: bytes, source: AlertSource) -> bool:
    if source.timestamp_header:
        stamp = request.headers.get(source.timestamp_header, "")
        if not (stamp.isascii() and stamp.isdigit() and abs(time.time() - int(stamp[:20])) < SIGNED_SECONDS):
            return False
        body = f"{stamp}:".encode() + body
    expected = hmac.new((source.signing_secret or source.token).encode(), body, "sha256").hexdigest()
    return _same(request.headers.get(source.signature_header, "").lower(), expected)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
