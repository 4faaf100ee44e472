"""What the bot keeps for a chat, notes and recurring checks, and the team's earlier plans and receipts."""

import time
from datetime import timedelta

from pydantic import Field

from bot.bus import outbox, watches
from bot.store import archive, notes
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import ACTING, Refusal, Result, tool

MOST_NOTES = 40
MOST_WATCHES = 20
SHORTEST_GAP = timedelta(minutes=5)
FAMILIES = {"watch": "recurring checks"}


@tool()
async def search_plans(context: Context, query: str) -> str:
    """Find earlier plans and their receipts by words."""
    found = await context.services.database.do(archive.search, query)
    share = context.characters // max(len(found), 1) - 100
    entries = [
        f"plans/{each.slug}.md, {time.strftime('%F', time.gmtime(each.at))}:\n{each.text[:share]}" for each in found
    ]
    return "\n\n---\n".join(entries) or "Nothing matches. Try other words, such as a host's or a service's name."


@tool(ACTING, alone=True)
async def save_note(context: Context, text: str = Field(min_length=1, max_length=300)) -> Result:
    """Keep one short, lasting fact or preference for this chat."""
    address, text = context.turn.address, context.services.masker.mask(" ".join(text.split()))
    if len(await context.services.database.do(notes.listed, address)) >= MOST_NOTES:
        raise Refusal(f"There are {MOST_NOTES} notes already. The user can delete some with /forget.")

    def save(tx: Tx) -> None:
        notes.add(tx, address, text)
        outbox.status(tx, address, context.texts("agent.noted", text=text))  # no note is made behind anyone's back

    return Result("Saved.", commit=save)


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
