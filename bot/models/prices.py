"""What a completion cost."""

import re
from dataclasses import replace

from bot.config.schema import ModelConfig
from bot.domain.transcript import Usage

CACHE_WRITE_SURCHARGE = 0.25

# US dollars for a million input, output and cached tokens. docs/models.md names the sources.
PRICES: dict[str, tuple[float, float, float]] = {
    "claude-fable-5-2": (8, 40, 0.8),  # no price for cached tokens was found, so this is the usual tenth
    "claude-fable-5-1": (10, 50, 0.25),
    "claude-fable-5": (10, 50, 1),
    "claude-opus-5-6": (4, 20, 0.2),
    "claude-opus-5-5": (4, 20, 0.2),
    "claude-opus-5": (5, 25, 0.5),
    "claude-opus-4-8": (5, 25, 0.5),
    "claude-opus-4-7": (5, 25, 0.5),
    "claude-opus-4-6": (5, 25, 0.5),
    "claude-opus-4-5": (5, 25, 0.5),
    "claude-sonnet-5-6": (2, 10, 0.1),
    "claude-sonnet-5-5": (2, 10, 0.1),
    "claude-sonnet-5": (2, 10, 0.2),
    "claude-sonnet-4-6": (3, 15, 0.3),
    "claude-haiku-5-5": (0.1, 0.5, 0.01),
    "claude-haiku-4-5": (1, 5, 0.1),
    "gpt-6.1-sol": (2, 10, 0.1),
    "gpt-6-sol": (2, 10, 0.2),
    "gpt-6-luna": (0.1, 0.5, 0.01),
    "gpt-5.6-terra": (2, 12, 0.2),
    "gpt-5.6-luna": (0.2, 1.2, 0.02),
    "gpt-5.4": (2.5, 15, 0.25),
    "gpt-5.4-mini": (0.75, 4.5, 0.075),
    "gpt-5.2": (1.75, 14, 0.175),
    "gpt-5-mini": (0.25, 2, 0.025),
    "gpt-4.1": (2, 8, 0.5),
}


def priced(usage: Usage, config: ModelConfig, name: str, cache_writes: int = 0) -> Usage:
    rates = PRICES.get(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", name))
    if price := config.price:
        rates = (price.input, price.output, price.input if price.cached is None else price.cached)
    if not rates:
        return usage
    fresh = usage.input_tokens - usage.cached_tokens + cache_writes * CACHE_WRITE_SURCHARGE
    return replace(
        usage, cost=(fresh * rates[0] + usage.output_tokens * rates[1] + usage.cached_tokens * rates[2]) / 1e6
    )
