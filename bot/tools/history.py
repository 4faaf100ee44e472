"""What has been changed on the hosts."""

import asyncio

from pydantic import Field

from bot.i18n.texts import ENGLISH
from bot.plans.change_log import ChangeLog
from bot.tools.context import Context
from bot.tools.tool import tool


@tool(family="history", gist="who changed what")
async def change_history(
    context: Context,
    host: str = Field("", description="A host or group; default: all"),
    period: str = Field("30d", description="How far back, as 12h, 30d or 2w"),
) -> str:
    """List the changes that plans and Agent mode made, newest first, with time, action, outcome and approver."""
    services = context.services
    log = ChangeLog(services.database, services.config, services.inventory, services.masker.mask, ENGLISH)
    text, rest = await asyncio.to_thread(log.tell, host, period, context.characters)
    return f"{text}\n\n[Abridged. One host or a shorter period shows more.]" if rest else text
