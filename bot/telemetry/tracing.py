"""OpenTelemetry spans. Nothing is imported or recorded unless `telemetry.otlp_url` is set."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from bot.domain.problem import Problem

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

EXPORT_SECONDS = 3

_tracers: list["Tracer"] = []


@contextlib.asynccontextmanager
async def exporting(url: str) -> AsyncIterator[None]:
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise Problem("store.no_tracing") from None
    endpoint = f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/traces"
    provider = TracerProvider(resource=Resource.create({"service.name": "planbot"}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=EXPORT_SECONDS)))
    _tracers.append(tracer := provider.get_tracer("planbot"))
    try:
        yield
    finally:
        _tracers.remove(tracer)
        await asyncio.to_thread(provider.shutdown)


@contextlib.contextmanager
def span(name: str, attributes: dict[str, str | int]) -> Iterator[None]:
    """Of an error only the type is recorded: its text may hold a secret, or somebody's words."""
    if not _tracers:
        yield
        return
    from opentelemetry.trace import StatusCode

    named = {f"planbot.{key}": value for key, value in attributes.items()}
    with _tracers[-1].start_as_current_span(
        name, attributes=named, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_status(StatusCode.ERROR, type(error).__name__)
            raise
