"""Commands that look back: at the hosts' changes, and at a run's whole record."""

import asyncio

from bot.conversation.choosing import named_or_current
from bot.conversation.request import LONGEST_INLINE, Request
from bot.domain.markdown import paragraphs
from bot.domain.problem import Problem
from bot.plans.change_log import PERIOD, ChangeLog
from bot.runs import journal
from bot.runs.records import latest_record


def host_and_period(argument: str) -> tuple[str, str] | None:
    words = argument.replace(", ", ",").split()
    periods = [word for word in words if PERIOD.fullmatch(word)]
    hosts = [word for word in words if word not in periods]
    return None if hosts[1:] or periods[1:] else ("".join(hosts), "".join(periods))


async def history(request: Request, argument: str) -> None:
    if not (wanted := host_and_period(argument)):
        raise Problem("runbooks.history_usage")
    services, texts = request.services, request.texts
    log = ChangeLog(services.database, services.config, services.inventory, services.masker.mask, texts)
    text, file = await asyncio.to_thread(log.tell, *wanted, LONGEST_INLINE)
    under_way = [texts("runbooks.under_way", slug=run.slug) for run in await request.database.do(journal.under_way)]
    await request.reply(paragraphs(text, *under_way, texts("runbooks.history_in_file") if file else ""), file)


async def record(request: Request, name: str) -> None:
    slug = request.chat.folder.resolve(name) or name or named_or_current(request, "")  # its file may be gone
    file = await asyncio.to_thread(latest_record, request.database, slug)
    await request.reply(file.text.partition("\n")[0], file)
