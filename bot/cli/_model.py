"""Settling on a model when the config names none."""

import asyncio

import click

from bot.config.schema import Config, ModelConfig


async def with_model(config: Config, *, interactive: bool) -> Config:
    """A key in the environment, else a running Ollama, else the embedded model. Exact plans run with none at all."""
    if not (config.model or config.models):
        from bot.models.discover import discover

        config = config.model_copy(update={"model": await discover() or _embedded(interactive)})
    for entry in (config.model, *config.models.values()):
        if entry and entry.provider == "local":
            from bot.models.embedded.weights import prepare

            await asyncio.to_thread(prepare, entry)
    return config


def _embedded(interactive: bool) -> ModelConfig | None:
    from bot.models.embedded.weights import download_size, is_ready

    embedded = ModelConfig(provider="local")
    if is_ready(embedded):
        return embedded
    offer = f"I found no API key and no Ollama. Download a small trial model ({download_size(embedded)}) to run here?"
    return embedded if interactive and click.confirm(offer, default=True, err=True) else None
