"""What each sender posts, and what it gets back."""

import asyncio
import base64
import codecs
import gzip
import hmac
import json
import time

import aiohttp
import pytest

from bot.alerts.webhook import MOST_BYTES
from bot.app import App, platforms
from bot.config.load import ConfigError, load_config
from bot.domain.problem import Problem
from bot.store import incidents
from bot.store.database import StoreTrouble
from tests.fakes.alerts import TOKEN, alert
from tests.fakes.slack import FakeSlack
from tests.fakes.waiting import until

BODY = {"alerts": [alert()]}
RAW = json.dumps(BODY).encode()


async def stored(bot):
    found = await bot.do(incidents.recent, 100)
    return [each.alert for incident in found for each in await bot.do(incidents.alerts_of, incident.id)]


async def test_only_the_sources_token_gets_in(bot, monitoring):
    await monitoring.start(model=None)
    for token in ("", "wrong", TOKEN[:-1], TOKEN + "x", "žeton"):
        assert await monitoring.post(BODY, token=token) == 401
    assert await monitoring.post(BODY, token="", headers={"Authorization": TOKEN}) == 401
    assert await monitoring.post(BODY, path="/alerts/other") == 404
    assert await monitoring.post(method="GET") == 405
    assert not await stored(bot)
    basic = base64.b64encode(f"anybody:{TOKEN}".encode()).decode()
    for header in (f"bearer  {TOKEN}", f"Basic {basic}"):
        assert await monitoring.post(BODY, token="", headers={"Authorization": header}, path="/alerts/prod/") == 200


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "the body"),
        (b"\xff\xfe{", "the body"),
        (b"[" * 100_000, "the body"),
        (b"{}", "alerts"),
        (b'{"alerts": [{"status": "firing"}]}', "alerts.0.labels"),
        (json.dumps({"alerts": [alert(), alert(status="maybe")]}).encode(), "alerts.1.status"),
        (json.dumps({"alerts": [alert() | {"startsAt": "yesterday"}]}).encode(), "alerts.0.startsAt"),
    ],
    ids=range(7),
)
async def test_a_bad_body_gets_400_with_the_cause_and_nothing_is_stored(bot, monitoring, body, named):
    await monitoring.start(model=None)
    assert await monitoring.post(data=body) == 400
    assert monitoring.answer.startswith(named) and not await stored(bot)


async def test_an_oversized_body_gets_413_however_it_comes(bot, monitoring):
    async def in_pieces():
        for _ in range(5):
            yield b" " * (MOST_BYTES // 4)

    await monitoring.start(model=None)
    assert await monitoring.post(data=in_pieces()) == 413
    assert (
        await monitoring.post(data=gzip.compress(b" " * MOST_BYTES + RAW), headers={"Content-Encoding": "gzip"}) == 413
    )
    assert await monitoring.post({"alerts": [alert()] * 5001}) == 413
    assert not await stored(bot)
    assert await monitoring.post(data=codecs.BOM_UTF8 + RAW + b"\r\n") == 200


async def test_200_comes_only_once_it_is_stored_and_trouble_gets_503(bot, monitoring, monkeypatch):
    def full(*_):
        raise StoreTrouble("store.unavailable", place="here", reason="gone")

    await monitoring.start(model=None)
    with monkeypatch.context() as patch:
        patch.setattr(incidents, "put_alert", full)
        assert await monitoring.post(BODY) == 503
    assert not await bot.do(incidents.recent, 1)
    with monkeypatch.context() as patch:
        patch.setattr(bot.app._channels["telegram"], "ready", lambda address: asyncio.Event().wait())
        assert await monitoring.post(BODY) == 200
        await bot.stop()
    assert not bot.chat()
    await bot.start()
    await bot.settle()
    assert (
        bot.chat().text.count("DiskFull on db1:9100 (incident ") == 1
    )  # Postgres skips the number that was rolled back


async def test_the_same_alert_sent_twenty_times_at_once_is_one(bot, monitoring):
    await monitoring.start(model=None)
    assert set(await asyncio.gather(*(monitoring.post(BODY) for _ in range(20)))) == {200}
    await bot.settle()
    assert len(await stored(bot)) == len(bot.chat()) == 1


def signed(secret, body=RAW, stamp=None):
    message = body if stamp is None else f"{stamp}:".encode() + body
    headers = {"X-Grafana-Alerting-Signature": hmac.new(secret.encode(), message, "sha256").hexdigest()}
    return headers | ({} if stamp is None else {"X-Time": str(stamp)})


async def test_grafana_may_sign_with_the_token_in_place_of_sending_it(monitoring):
    await monitoring.start({"format": "grafana"}, model=None)
    assert await monitoring.post(data=RAW, token="", headers=signed(TOKEN), method="PUT") == 200
    assert await monitoring.post(data=RAW) == 200
    assert await monitoring.post(data=RAW + b" ", token="", headers=signed(TOKEN)) == 401
    assert await monitoring.post(data=RAW, headers=signed("another")) == 401
    assert await monitoring.post(data=RAW, token="wrong", headers=signed(TOKEN)) == 401
    assert await monitoring.post(data=RAW, token="") == 401


async def test_with_a_signing_secret_only_a_fresh_signature_gets_in(monitoring):
    await monitoring.start({"format": "grafana", "signing_secret": "s3cret", "timestamp_header": "X-Time"}, model=None)
    now = int(time.time())
    for headers in ({}, signed("s3cret"), signed(TOKEN, stamp=now), signed("s3cret", stamp=now - 900)):
        assert await monitoring.post(data=RAW, headers=headers) == 401
    assert await monitoring.post(data=RAW, headers=signed("s3cret", stamp=now) | {"X-Time": str(now + 1)}) == 401
    assert await monitoring.post(data=RAW, headers=signed("s3cret", stamp=now)) == 200


async def test_another_formats_source_takes_no_signature_for_its_token(monitoring):
    await monitoring.start(model=None)
    assert await monitoring.post(data=RAW, token="", headers=signed(TOKEN)) == 401


async def test_uptime_kuma_goes_down_and_up_and_sends_notices(bot, monitoring):
    def beat(status, at):
        monitor = {"id": 7, "name": "Shop", "type": "http", "url": "https://web1.example.com/", "port": None}
        return {"msg": "[Shop]", "monitor": monitor, "heartbeat": {"status": status, "msg": "timeout", "time": at}}

    await monitoring.start({"format": "uptime-kuma"}, model=None, hosts={"web1": {"address": "web1.invalid"}})
    for number, status in enumerate((1, 2, 0, 0, 3)):
        assert await monitoring.post(beat(status, f"2030-01-01 00:0{number}:00")) == 200
    await bot.settle()
    assert [each.text.splitlines()[:2] for each in bot.chat()] == [["Shop on web1 (incident 1)", "timeout"]]
    await monitoring.post(beat(1, "2030-01-01 00:09:00"))
    await monitoring.post({"msg": "The certificate expires in 7 days", "monitor": None, "heartbeat": None})
    await bot.settle()
    assert bot.chat()[0].text.startswith("Resolved: Shop") and "expires in 7 days" in bot.chat().text


async def test_a_generic_alert_needs_only_a_name(bot, monitoring):
    await monitoring.start({"format": "generic"}, model=None)
    assert await monitoring.post({"summary": "No name"}) == 400
    assert await monitoring.post([{"name": "backup", "status": "Down", "labels": {"tries": 3}}, {"name": 404}]) == 200
    assert await monitoring.post({"name": "backup", "status": "up", "labels": {"tries": "3"}}) == 200
    assert {(each.name, each.firing) for each in await stored(bot)} == {("backup", False), ("404", True)}


async def test_alerts_webhooks_health_and_metrics_share_an_address(bot, monitoring):
    listen = monitoring.listen
    hook = {"url": f"http://{listen}/any/path", "listen": listen, "secret": "hook-secret"}
    async with FakeSlack("http") as slack:
        slack._bot_port = int(listen.rpartition(":")[2])
        parts = {"slack": slack.config(), "telegram": bot.telegram.config(webhook=hook)}
        await monitoring.start(telemetry={"listen": listen}, **parts)
        await monitoring.send(alert())
        bot.telegram.say("/status")
        assert await bot.telegram.post_to_webhook() == 200
        await slack.say("/status")
        await until(lambda: slack.messages() and "Model" in bot.chat().text)
        assert await monitoring.post(method="GET", path="/health") == 200
        await monitoring.post(method="GET", path="/metrics")
        assert "planbot_incidents_firing 1.0" in monitoring.answer
        bot._serving.cancel()
        await asyncio.wait([bot._serving])
        bot._serving = None
    with pytest.raises(aiohttp.ClientConnectionError):
        await monitoring.post(BODY)


async def test_a_taken_port_is_named_with_its_setting(bot, monitoring):
    host, port = monitoring.listen.split(":")
    async with await asyncio.start_server(lambda *_: None, host, int(port)):
        config = load_config(bot.configure(alerts=monitoring.settings()))
        with pytest.raises(Problem) as refusal:
            await App(config, platforms(config)).serve(asyncio.Event())
    assert refusal.value.phrase.key == "alerts.cannot_listen"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"token": " "}, "alerts.sources.prod: its token is empty"),
        ({"chat": "111"}, r"prod.chat: write a configured platform \(telegram\)"),
        ({"chat": "slack:C1"}, "write a configured platform"),
        ({"chat": "terminal:me"}, "write a configured platform"),
        ({"chat": "telegram:@ops"}, "not a chat's id"),
        ({"format": "nagios"}, "uptime-kuma"),
        ({"signing_secret": "x"}, "only Grafana"),
    ],
)
async def test_a_source_that_cannot_work_is_refused_with_its_key(bot, monitoring, source, said):
    with pytest.raises(ConfigError, match=said):
        load_config(bot.configure(alerts=monitoring.settings(source)))


async def test_a_topic_is_a_chat_too_and_the_token_is_masked(bot, monitoring):
    await monitoring.start({"chat": " Telegram: -100:7", "format": "Alertmanager"}, model=None)
    await monitoring.send(alert(summary=f"curl -H 'Bearer {TOKEN}'"))
    assert "DiskFull" in bot.chat(-100, 7).text and TOKEN not in bot.chat(-100, 7).text + str(await stored(bot))
