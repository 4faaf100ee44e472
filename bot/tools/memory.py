"""What the bot keeps for a chat, notes, watches and reminders, and the team's earlier plans and receipts."""

import time
from datetime import datetime, timedelta
from datetime import time as clock
from itertools import pairwise

from pydantic import Field

from bot.bus import outbox, watches
from bot.bus.watches import Purpose
from bot.store import archive, notes
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import ACTING, Refusal, Result, tool

MOST_NOTES = 40
MOST_WATCHES = 20
SHORTEST_GAP = timedelta(minutes=5)


@tool()
async def search_plans(context: Context, query: str) -> str:
    """Find earlier plans and their receipts by words."""
    found = await context.services.database.read(archive.search, query)
    share = context.characters // max(len(found), 1) - 100
    entries = [
        f"plans/{each.slug}.md, {time.strftime('%F', time.gmtime(each.at))}:\n{each.text[:share]}" for each in found
    ]
    return "\n\n---\n".join(entries) or "Nothing matches. Try other words, such as a host's or a service's name."


@tool(ACTING, alone=True)
async def save_note(context: Context, text: str = Field(min_length=1, max_length=300)) -> Result:
    """Keep one short, lasting fact or preference for this chat."""
    address, text = context.turn.address, context.services.masker.mask(" ".join(text.split()))
    if len(await context.services.database.read(notes.listed, address)) >= MOST_NOTES:
        raise Refusal(f"There are {MOST_NOTES} notes already. The user can delete some with /forget.")

    def save(tx: Tx) -> None:
        notes.add(tx, address, text)
        outbox.status(tx, address, context.texts("agent.noted", text=text))  # no note is made behind anyone's back

    return Result("Saved.", commit=save)


@tool(ACTING, family="watch", gist="recurring checks and reports", alone=True)
async def add_watch(
    context: Context,
    task: str = Field(min_length=1, description="What to look at and what needs attention, in the user's language"),
    cron: str = Field(description="Five fields, in the bot's time zone"),
    report: bool = Field(False, description="Speak every time, as a daily report does"),
) -> Result:
    """Repeat a read-only check on a schedule. Unless it is a report, it speaks only when something needs attention."""
    first = watches.next_time(cron, datetime.now(context.services.config.zone))
    return await _set_up(context, task, cron, Purpose.REPORT if report else Purpose.CHECK, first)


@tool(ACTING, family="watch", gist="reminders", alone=True)
async def add_reminder(
    context: Context,
    text: str = Field(min_length=1, max_length=1000, description="What the user will read"),
    at: datetime | clock | None = Field(None, description="17:00 or 2030-01-31T17:00, in the bot's time zone"),
    in_minutes: int = Field(0, ge=0, le=1_000_000),
    cron: str = Field("", description="Only to repeat it: five fields"),
) -> Result:
    """Send the user a text later. Give one of at, in_minutes and cron."""
    now = datetime.now(zone := context.services.config.zone)
    if sum(map(bool, (at, in_minutes, cron))) != 1:
        raise Refusal("Give exactly one of at, in_minutes and cron.")
    if isinstance(at, clock):
        today = datetime.combine(now, at, at.tzinfo or zone)
        at = today if today > now else today + timedelta(days=1)
    if at:
        first = at.replace(tzinfo=at.tzinfo or zone).astimezone(zone)
    else:
        first = watches.next_time(cron, now) if cron else datetime.fromtimestamp(time.time() + in_minutes * 60, zone)
    if first <= now:
        raise Refusal(f"That time has passed. It is now {now:%Y-%m-%dT%H:%M}.")
    return await _set_up(context, text, cron, Purpose.REMINDER, first)


async def _set_up(context: Context, task: str, cron: str, purpose: Purpose, first: datetime) -> Result:
    address, task = context.turn.address, context.services.masker.mask(task)
    if cron and any(later - sooner < SHORTEST_GAP for sooner, later in pairwise(watches.next_three(cron, first))):
        raise Refusal("The times must be at least 5 minutes apart.")
    if len(await context.services.database.read(watches.listed, address)) >= MOST_WATCHES:
        raise Refusal(f"There are {MOST_WATCHES} watches and reminders already. The user can end some with /unwatch.")
    watch = watches.Watch(" ".join(task.split()), cron, context.turn.person, purpose)
    when = watches.in_words(watch, first, context.texts)

    def add(tx: Tx) -> None:
        watches.add(tx, address, watch, first)
        outbox.say(tx, address, context.texts(f"watches.new_{purpose}", task=watch.task, when=when))

    return Result(f"Set up. The user has been told so, and when: {when}. Don't repeat it or show cron.", commit=add)
