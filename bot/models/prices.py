"""What a completion cost."""

import re
from dataclasses import replace

from bot.config.schema import ModelConfig, Price
from bot.domain.package_data import data_table
from bot.domain.transcript import Usage

CACHE_WRITE_SURCHARGE = 0.25


def priced(usage: Usage, config: ModelConfig, name: str, cache_writes: int = 0) -> Usage:
    rates = data_table("models/prices.toml").get(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", name))
    if not (price := config.price or (rates and Price(**rates))):
        return usage
    fresh = usage.input_tokens - usage.cached_tokens + cache_writes * CACHE_WRITE_SURCHARGE
    cached = usage.cached_tokens * (price.input if price.cached is None else price.cached)
    return replace(usage, cost=(fresh * price.input + usage.output_tokens * price.output + cached) / 1e6)
