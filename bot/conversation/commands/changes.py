"""Commands that stop work, and that show, keep or take back changes."""

from bot.alerts import updates
from bot.bus import jobs, questions
from bot.bus import subagents as subagent_bus
from bot.conversation import turns
from bot.conversation.choosing import named
from bot.conversation.request import LONGEST_INLINE, Request, in_transaction
from bot.domain.chat import File
from bot.domain.markdown import fence
from bot.domain.turn import Turn
from bot.plans import ledger
from bot.plans.folder import PlanFolder
from bot.plans.format.plan import State
from bot.plans.ledger import WAITING
from bot.runs import journal
from bot.store import conversations, incidents, snapshots, subagents
from bot.store.schema import Tx
from bot.tools.background import stop_all
from bot.tools.context import edits_scope


def stop_work(tx: Tx, request: Request, *, investigations: bool = True) -> bool:
    """End the model's work here. Messages sent before this one are skipped, and each says so."""
    address = request.address
    queued = jobs.waiting(tx, address, lane=jobs.INBOX)
    earlier = [job.id for job in queued if job.id != request.job.id and (job.holds(Turn) or job.id < request.job.id)]
    jobs.stop(tx, earlier)
    found = {each.id: incidents.investigated_by(tx, each.id) for each in subagents.find(tx, address)}
    working = [subagent for subagent, incident in found.items() if investigations or not incident]
    subagent_bus.stop(tx, address, working)
    for incident in filter(None, map(found.get, working)):
        updates.refresh(tx, request.config, incident)
    conversations.change(tx, address, awaiting_task=False)
    return any([turns.abandon(tx, address), turns.drop_value_question(tx, request), earlier, working])


def stop_target(tx: Tx, folder: PlanFolder, name: str) -> str:
    """The plan that `/stop NAME` means. With no such plan it is "", so everything here stops."""
    if not name or journal.under_way(tx, name):  # its file may be gone
        return name
    return folder.resolve(name) or ""


async def stop(request: Request, name: str) -> None:
    await request.database.do(questions.close_all, request.address, "stop", answer="stop")
    if slug := await request.database.do(stop_target, request.chat.folder, name):
        await request.commit(lambda tx: _stop_plan(tx, request, slug))
        return
    in_background = await stop_all(request.services, request.address.key)

    def work(tx: Tx) -> None:
        answered = request.chat.runs.stop(tx, request.actor)
        working = stop_work(tx, request) or in_background
        if answered:
            return
        if working:
            request.say(tx, "chat.stopped")
        elif elsewhere := journal.under_way(tx):
            request.say(tx, "chat.running_elsewhere", slug=elsewhere[0].slug)
        else:
            request.say(tx, "chat.nothing_to_stop")

    await request.commit(work)


def _stop_plan(tx: Tx, request: Request, slug: str) -> None:
    places = [run.address for run in journal.under_way(tx, slug)]
    if not request.chat.runs.stop(tx, request.actor, slug):
        request.say(tx, "chat.not_running", slug=slug)
    for place in places:
        if (step := conversations.get(tx, place).open_step) and step.slug == slug:
            jobs.stop(tx, [job.id for job in jobs.waiting(tx, place, lane=jobs.INBOX, kind=Turn)])
            turns.abandon(tx, place)


async def diff(request: Request, _argument: str) -> None:
    text = await request.services.snapshots.diff(edits_scope(request.address.key), request.services.masker.mask)
    if len(text) > LONGEST_INLINE:
        await request.reply(request.texts("chat.diff_attached"), File("changes.diff", text))
    else:
        await request.reply(fence(text, "diff") if text else request.texts("chat.no_edits"))


@in_transaction
def keep(tx: Tx, request: Request, _argument: str) -> None:
    scope = edits_scope(request.address.key)
    if not snapshots.of(tx, scope):
        request.say(tx, "chat.no_edits")
    else:
        request.rights.require(request.actor, request.conversation.editor, "keep")
        snapshots.forget(tx, scope, *snapshots.Standing)
        request.say(tx, "chat.kept")


@in_transaction
def undo(tx: Tx, request: Request, name: str) -> None:
    if (target := named(request, name) if name else changed_last(tx, request)) is None:
        request.say(tx, "chat.nothing_to_undo")
    else:
        take_back(tx, request, target)


def take_back(tx: Tx, request: Request, slug: str) -> None:
    """With no slug, the agent's edits."""
    if slug:
        request.chat.runs.undo(tx, request.actor, slug)
    else:
        request.chat.runs.undo_edits(tx, request.actor, edits_scope(request.address.key), request.conversation.editor)


def changed_last(tx: Tx, request: Request) -> str | None:
    """The slug of this conversation's plan, or "" for the agent's edits, whichever changed something last."""
    slug = request.conversation.plan
    ran, edited = changed_at(tx, request, slug) if slug else 0, changed_at(tx, request, "")
    return "" if edited > ran else slug if ran else None


def changed_at(tx: Tx, request: Request, slug: str) -> float:
    if not slug:
        return snapshots.last_change(tx, edits_scope(request.address.key))
    record = ledger.get(tx, slug)
    return record.updated_at if record and record.state not in (*WAITING, State.REJECTED) else 0
