"""Settling on a model when the config names none."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import click

from bot.channels.terminal.seat import locale
from bot.channels.terminal.text import harmless
from bot.config.models import ModelConfig
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.catalog import FALLBACK
from bot.i18n.languages import from_locale
from bot.i18n.texts import Texts


async def with_model(config: Config, *, interactive: bool) -> Config:
    """A key in the environment, else a running Ollama, else the embedded model. Exact plans run with none at all."""
    if not (config.model or config.models):
        from bot.models.discover import discover

        found = await discover()
        config = config.model_copy(update={"model": found or _embedded(shell_texts(config), interactive)})
    for entry in (config.model, *config.models.values()):
        if entry and entry.provider == "local":
            from bot.models.embedded.weights import prepare

            with _interruptible():
                prepare(entry)
    return config


def tell_about_model(config: Config) -> None:
    """For a model that nobody chose: its user should know where their words go."""
    model, texts = config.model, shell_texts(config)
    if model is None:
        note = texts.plain("terminal.model_missing")
    elif model.provider == "local":
        note = texts.plain("terminal.model_trial")
    elif model.provider == "ollama":
        note = texts.plain("terminal.model_ollama", name=model.name)
    else:
        note = texts.plain("terminal.model_key", variable=f"{model.provider.upper()}_API_KEY")
    click.echo(harmless(note), err=True)


def shell_texts(config: Config) -> Texts:
    return Texts(config.language if config.language != "auto" else from_locale(locale()) or FALLBACK)


def _embedded(texts: Texts, interactive: bool) -> ModelConfig | None:
    from bot.models.embedded.weights import download_size, is_ready, require_runtime

    embedded = ModelConfig(provider="local")
    if is_ready(embedded):
        return embedded
    if not interactive:
        return None
    try:
        require_runtime()
    except Problem as problem:
        click.echo(texts.tell_plain(problem), err=True)
        return None
    with _interruptible():
        wanted = click.confirm(texts.plain("terminal.model_offer", size=download_size(embedded)), True, err=True)
    return embedded if wanted else None


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio holds Ctrl-C back until the next `await`, which a question or a download does not reach."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
