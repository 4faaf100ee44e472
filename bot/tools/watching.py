"""Setting up a recurring read-only check."""

from datetime import timedelta

from pydantic import Field

from bot.bus import outbox, watches
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import ACTING, Refusal, Result, tool

MOST_WATCHES = 20
SHORTEST_GAP = timedelta(minutes=5)
FAMILIES = {"watch": "recurring checks"}


@tool(ACTING, family="watch", alone=True)
async def add_watch(
    context: Context,
    task: str = Field(min_length=1, description="What to look at, and what counts as needing attention"),
    cron: str = Field(description="Five fields, in the bot's time zone"),
) -> Result:
    """Repeat a read-only check on a schedule. It speaks only when something needs attention."""
    address, zone = context.turn.address, context.services.config.zone
    first = watches.next_time(cron, zone)
    if watches.next_time(cron, zone, first) - first < SHORTEST_GAP:
        raise Refusal("Checks must be at least 5 minutes apart.")
    if len(await context.services.database.do(watches.listed, address)) >= MOST_WATCHES:
        raise Refusal(f"There are {MOST_WATCHES} watches already. The user can remove some with /unwatch.")

    def add(tx: Tx) -> None:
        watches.add(tx, address, watches.Watch(task, cron, context.turn.person), first)
        outbox.say(tx, address, context.texts("agent.watching", task=task, cron=cron, time=first))

    return Result("Set up, and the user has been told when it first runs.", commit=add)
