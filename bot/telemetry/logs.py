"""Log lines as text or JSON, with secrets masked."""

import json
import logging
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from bot.config.schema import Telemetry

about: ContextVar[dict[str, str | int] | None] = ContextVar("about", default=None)  # the job in hand


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._as_json, self._mask = as_json, mask

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._mask(super().format(record))
        if self._as_json:
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps({**line, **(about.get() or {})})
        # Indented, a line of somebody's text can't pass for an entry.
        return f"{time} {record.levelname} " + "\n  ".join(message.splitlines())


def set_up(settings: Telemetry, mask: Callable[[str], str], file: Path | None = None) -> None:
    """Libraries are heard only when they warn: below that, some of them log URLs with tokens."""
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json", mask))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(settings.log_level.upper())
    for library in ("paramiko", "procrastinate", "psycopg.pool"):  # they repeat every failure that we report
        logging.getLogger(library).setLevel(logging.CRITICAL)
