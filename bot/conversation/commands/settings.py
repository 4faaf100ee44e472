"""Commands that change a conversation's settings."""

from dataclasses import replace

from bot.conversation import language as languages
from bot.conversation.request import Request
from bot.domain.markdown import Markdown, code
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.i18n.languages import named, own_name
from bot.store import conversations
from bot.store.schema import Tx

THINKING = ("off", "low", "medium", "high")


async def _set(request: Request, text: str, **fields: str) -> None:
    """Models and thinking cost the owner money, so only an owner changes them."""
    request.rights.require_owner(request.actor, "change settings")
    await request.change(text, **fields)


def model_name(request: Request) -> str:
    roster, conversation = request.services.roster, request.conversation
    return roster.get(conversation.mode.value, conversation.model).name if roster.names else "-"


async def model(request: Request, wanted: str) -> None:
    roster = request.services.roster
    if not wanted:
        names = Markdown(", ".join(map(code, roster.names)))
        await request.reply(request.texts("chat.model_usage", name=model_name(request), names=names))
        return
    entry = request.conversation.model.partition("/")[0] or next(iter(roster.names), "")
    listed = wanted.partition("/")[0].casefold() in map(str.casefold, roster.names)
    chosen = wanted if listed else f"{entry}/{wanted}"
    await _set(request, request.texts("chat.model_set", name=roster.get("", chosen).name), model=chosen)


async def provider(request: Request, wanted: str) -> None:
    config = request.config
    entries = {name: entry for name, entry in {"default": config.model, **config.models}.items() if entry}
    if name := next((name for name, entry in entries.items() if wanted.lower() in (name.lower(), entry.provider)), ""):
        await model(request, name)
    else:
        lines = [f"- {code(name)}: {entry.provider} {code(entry.name or '-')}" for name, entry in entries.items()]
        await request.reply("\n".join([*lines, "", request.texts("chat.provider_usage")]))


async def thinking(request: Request, level: str) -> None:
    if level.lower() in THINKING:
        await _set(request, request.texts("chat.thinking_set", level=level.lower()), thinking=level.lower())
    else:
        await request.reply(request.texts("chat.thinking_usage", level=request.conversation.thinking or "-"))


async def language(request: Request, wanted: str) -> None:
    if wanted.lower() == "auto":
        await request.change(request.texts("chat.language_auto"), language_source="")
        return
    if not (chosen := named(wanted) if wanted else ""):
        current = own_name(request.conversation.language)
        raise Problem("chat.language_usage", current=current, codes=", ".join(shipped()))

    def work(tx: Tx) -> None:
        conversation = conversations.change(tx, request.address, language=chosen, language_source="chosen")
        languages.prepare(tx, request.address, chosen, request.chat)
        replace(request, conversation=conversation).say(tx, "chat.language_set", name=own_name(chosen))

    await request.commit(work)


async def settings(request: Request, _argument: str) -> None:
    conversation, config = request.conversation, request.config
    values = {
        "mode": conversation.mode.value,
        "model": model_name(request),
        "thinking": conversation.thinking or "-",
        "language": conversation.language,
        "yolo": "on" if conversation.yolo else "off",
        "workspace": conversation.folder or str(config.workspace),
        **{f"permissions.{name}": value for name, value in config.permissions.model_dump().items()},
    }
    lines = [f"- {code(name)}: {code(value)}" for name, value in values.items()]
    await request.reply("\n".join([*lines, "", request.texts("chat.settings_usage")]))
