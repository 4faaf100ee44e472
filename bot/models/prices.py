"""What a completion cost."""

import re
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from bot.config.schema import ModelConfig, Price
from bot.domain.transcript import Usage

CACHE_WRITE_SURCHARGE = 0.25


def priced(usage: Usage, config: ModelConfig, name: str, cache_writes: int = 0) -> Usage:
    if not (price := config.price or _listed().get(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", name))):
        return usage
    fresh = usage.input_tokens - usage.cached_tokens + cache_writes * CACHE_WRITE_SURCHARGE
    cached = usage.cached_tokens * (price.input if price.cached is None else price.cached)
    return replace(usage, cost=(fresh * price.input + usage.output_tokens * price.output + cached) / 1e6)


@cache
def _listed() -> dict[str, Price]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: Price(**rates) for name, rates in table.items()}
