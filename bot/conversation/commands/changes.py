"""Commands that stop work, and that show, keep or take back changes."""

from bot.bus import jobs
from bot.bus import subagents as subagent_bus
from bot.conversation import turns
from bot.conversation.approval import may_decide
from bot.conversation.choosing import named
from bot.conversation.commands.command import Command
from bot.conversation.commands.plans import may_act_on
from bot.conversation.request import LONGEST_INLINE, Request
from bot.domain.chat import File
from bot.domain.markdown import fence
from bot.domain.turn import Turn
from bot.plans import ledger
from bot.plans.claims import WAITING
from bot.plans.format.plan import State
from bot.store import conversations, runs, snapshots, subagents
from bot.store.schema import Tx
from bot.tools.background import stop_all
from bot.tools.context import edits_scope


def stop_work(tx: Tx, request: Request) -> bool:
    """End the model's work here. Messages sent before this one are skipped, and each says so."""
    address = request.address
    queued = jobs.waiting(tx, address, lane=jobs.INBOX)
    earlier = [job.id for job in queued if job.id != request.job.id and (job.holds(Turn) or job.id < request.job.id)]
    jobs.stop(tx, earlier)
    working = [subagent.id for subagent in subagents.find(tx, address)]
    subagent_bus.stop(tx, address, working)
    conversations.change(tx, address, awaiting_task=False)
    return any([turns.abandon(tx, address), earlier, working])


async def stop(request: Request, name: str) -> None:
    if slug := request.chat.folder.resolve(name) if name else None:
        await request.commit(lambda tx: _stop_run(tx, request, slug))
        return
    in_background = stop_all(request.services, request.address.key)

    def work(tx: Tx) -> None:
        running = request.chat.runner.stop(tx, request.address)
        working = stop_work(tx, request) or in_background
        if running or working:
            request.say(tx, "chat.stopping_run" if running else "chat.stopped")
        elif elsewhere := ledger.find(tx, states=(State.RUNNING,), limit=1):
            request.say(tx, "chat.running_elsewhere", slug=elsewhere[0].slug)
        else:
            request.say(tx, "chat.nothing_to_stop")

    await request.commit(work)


def _stop_run(tx: Tx, request: Request, slug: str) -> None:
    run = next((each for each in runs.under_way(tx) if each.slug == slug), None)
    if run is None:
        request.say(tx, "chat.nothing_to_stop")
    elif run.address == request.address or request.person.owner or may_act_on(tx, request, slug, "stop"):
        request.chat.runner.stop(tx, run.address)
        if conversations.get(tx, run.address).open_step:
            jobs.stop(tx, [job.id for job in jobs.waiting(tx, run.address, lane=jobs.INBOX, kind=Turn)])
            turns.abandon(tx, run.address)
        request.say(tx, "chat.stopping_run")


async def diff(request: Request, _argument: str) -> None:
    text = await request.services.snapshots.diff(edits_scope(request.address.key), request.services.masker.mask)
    if len(text) > LONGEST_INLINE:
        await request.reply(request.texts("chat.diff_attached"), File("changes.diff", text))
    else:
        await request.reply(fence(text, "diff") if text else request.texts("chat.no_edits"))


async def keep(request: Request, _argument: str) -> None:
    scope = edits_scope(request.address.key)

    def work(tx: Tx) -> None:
        if not snapshots.of(tx, scope):
            request.say(tx, "chat.no_edits")
        elif may_decide(tx, request, request.conversation.editor, "keep"):
            snapshots.forget(tx, scope, *snapshots.Standing)
            request.say(tx, "chat.kept")

    await request.commit(work)


async def undo(request: Request, name: str) -> None:
    slug, scope, runner = named(request, name) if name else "", edits_scope(request.address.key), request.chat.runner

    def work(tx: Tx) -> None:
        target = slug or _changed_last(tx, request, scope)
        if target is None:
            request.say(tx, "chat.nothing_to_undo")
        elif not target:
            if may_decide(tx, request, request.conversation.editor, "undo"):
                runner.undo_edits(tx, scope, request.address, request.texts)
        elif may_act_on(tx, request, target, "undo"):
            runner.undo(tx, target, request.address, request.texts, request.person.id)

    await request.commit(work)


def _changed_last(tx: Tx, request: Request, scope: str) -> str | None:
    """The slug of this conversation's plan, or "" for the agent's edits, whichever changed something last."""
    record = ledger.get(tx, request.conversation.plan)
    ran = record.updated_at if record and record.state not in (*WAITING, State.REJECTED) else 0
    edited = snapshots.last_change(tx, scope)
    return "" if edited > ran else request.conversation.plan if ran else None


COMMANDS = (
    Command("stop", stop, "slug", urgent=True),
    Command("diff", diff),
    Command("keep", keep, firsthand=True),
    Command("undo", undo, "slug", firsthand=True),
)
