import asyncio
import json
import logging
import subprocess
import sys

import aiohttp
import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from bot.app import App, platforms
from bot.bus import worker
from bot.conversation import housekeeping
from bot.domain.problem import Problem
from bot.store import settings
from bot.telemetry import health, logs
from tests.fakes.telegram import TOKEN
from tests.fakes.waiting import free_port, until


async def get(address, path):
    async with aiohttp.request("GET", f"http://{address}/{path}") as response:
        return response.status, await response.text()


async def test_health_turns_bad_for_each_cause(bot, monkeypatch):
    await bot.start(telemetry={"listen": (address := f"127.0.0.1:{free_port()}")})
    assert (await get(address, "health"))[0] == 200
    for module, limit, part in ((health, "DEAF_SECONDS", "telegram"), (worker, "STUCK_SECONDS", "worker")):
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, -1)
            status, body = await get(address, "health")
        assert (status, list(json.loads(body)["problems"])) == (503, [part])
    await bot.app.reception.fail("telegram", f"refused {TOKEN}")
    with pytest.raises(Problem):
        await bot.do(
            lambda tx: (tx.exec_driver_sql("PRAGMA max_page_count = 1").all(), settings.put(tx, "a", "x" * 10**6))
        )
    status, body = await get(address, "health")
    assert set(json.loads(body)["problems"]) == {"telegram", "database"} and TOKEN not in body


async def test_a_standby_is_healthy(bot, monkeypatch):

    await bot.start()
    standby, stop = App(config := bot.app.services.config, platforms(config)), asyncio.Event()
    serving = asyncio.create_task(standby.serve(stop))
    await until(lambda: standby._worker.presence.wanted)
    monkeypatch.setattr(health, "DEAF_SECONDS", -1)
    await bot.say("hello", "Hi.")
    assert bot.app.problems() and not standby.problems()
    stop.set()
    await serving


async def test_metrics_tell_of_messages_jobs_queues_tokens_and_runs(bot):
    await bot.start(telemetry={"listen": (address := f"127.0.0.1:{free_port()}")})
    await bot.tap(await bot.propose(), "Run now")
    await housekeeping.tidy(bot.app.services)
    families = text_string_to_metric_families((await get(address, "metrics"))[1])
    found = {(each.name[8:], *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["runs", "done"] == 1 and found["tokens_today",] == 110 and found["queue_depth", "inbox"] == 0
    assert found["messages_received_total", "telegram"] >= 2 and found["deliveries_total", "delivered", "telegram"]
    assert found["job_seconds_count", "turn"] >= found["jobs_total", "turn", "done"] >= 1


async def test_each_job_is_a_span(bot):
    protocol = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")

    bodies = []

    async def receive(request):
        bodies.append(await request.read())
        return web.Response()

    collector = web.Application()
    collector.router.add_post("/v1/traces", receive)
    await (runner := web.AppRunner(collector)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    await bot.start(telemetry={"otlp_url": f"http://127.0.0.1:{port}"})
    await bot.say("private words", "Hi.")
    await bot.stop()
    await runner.cleanup()
    sent = [protocol.ExportTraceServiceRequest.FromString(body).resource_spans[0] for body in bodies]
    assert {span.name for each in sent for span in each.scope_spans[0].spans} >= {"message", "turn", "deliver"}
    assert b"private" not in b"".join(bodies)


def test_a_log_entry_is_masked_and_cannot_be_forged():
    record = logging.LogRecord("bot", logging.ERROR, "", 0, "key %s\n2030 INFO forged", ("hunter2",), None)
    as_json, as_text = (logs._Formatter(each, lambda text: text.replace("hunter2", "*")) for each in (True, False))
    assert json.loads(as_json.format(record))["message"].startswith("key *")
    assert as_text.format(record).endswith("ERROR key *\n  2030 INFO forged")


def test_nothing_heavy_is_imported_unless_configured():
    script = (
        "import sys, bot.app; print(*{'prometheus_client', 'opentelemetry', 'psycopg', 'alembic'} & {*sys.modules})"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
