"""Serves /health and /metrics."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from itertools import accumulate

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from bot.http.server import serving
from bot.telemetry import metrics
from bot.telemetry.metrics import Key

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Gauges = Mapping[Key, float]


def monitoring(
    listen: str, problems: Callable[[], dict[str, str]], gauges: Callable[[], Awaitable[Gauges]]
) -> AbstractAsyncContextManager[None]:
    async def health(_: web.Request) -> web.Response:
        found = problems()
        return web.json_response({"status": "bad" if found else "ok", "problems": found}, status=503 if found else 200)

    async def scrape(_: web.Request) -> web.Response:
        registry = CollectorRegistry()
        registry.register(_Readings({**await gauges(), metrics.key("healthy"): not problems()}))
        ProcessCollector(registry=registry)
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE})

    return serving(listen, web.get("/health", health), web.get("/metrics", scrape), complaint="store.cannot_listen")


@dataclass(eq=False)
class _Readings(Collector):
    gauges: Gauges

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}

        def add(key: Key, kind: str, suffix: str, value: float, **more: str) -> None:
            name = f"planbot_{key[0]}"
            family = families.setdefault(name, Metric(name, key[0].replace("_", " "), kind))
            family.add_sample(name + suffix, dict(key[1]) | more, float(value))

        for key, value in self.gauges.items():
            add(key, "gauge", "", value)
        for key, value in dict(metrics.counts).items():  # a copy, since the database's thread counts too
            add(key, "counter", "_total", value)
        for key, timing in metrics.timings.items():
            for bound, total in zip((*metrics.BOUNDS, "+Inf"), accumulate(timing.buckets), strict=True):
                add(key, "histogram", "_bucket", total, le=str(bound))
            add(key, "histogram", "_count", sum(timing.buckets))
            add(key, "histogram", "_sum", timing.seconds)
        yield from families.values()
