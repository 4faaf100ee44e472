"""What /undo means for a plan, and taking back a conversation's Agent-mode edits."""

import time
from dataclasses import replace

from bot.approvals.rights import Actor
from bot.bus import jobs
from bot.bus.jobs import Job
from bot.domain.problem import Problem
from bot.i18n.texts import Texts
from bot.runs import history, journal, report, scheduler, transitions
from bot.runs.environment import Environment
from bot.runs.run import RESUMABLE, Progress, Purpose, Run, blank_journal
from bot.runs.work import UndoEdits
from bot.store import audit, snapshots
from bot.store.schema import Tx


def request(tx: Tx, actor: Actor, slug: str) -> None:
    transitions.require_idle(tx, slug)
    runs = journal.of_plan(tx, slug)
    if (target := history.to_undo(runs)) is None:
        raise Problem("runs.nothing_to_undo", slug=slug)
    if not history.is_undone(runs, target):
        return take_back(tx, actor, target)
    # The same command sent twice must not quietly put the change back.
    earlier, text = history.in_place(runs), actor.texts("runs.already_undone", slug=slug)
    offers = {"redo": not all(task.is_manual for task in history.redo_tasks(target)), "earlier": earlier}
    if not (names := [name for name, possible in offers.items() if possible]):
        raise Problem("runs.already_undone", slug=slug)
    transitions.withdraw_questions(tx, target)
    here = transitions.taken_over(target, actor)
    return transitions.ask(tx, here, text, [*names, "leave"], earlier=earlier[0].id if earlier else 0)


def take_back(tx: Tx, actor: Actor, run: Run) -> None:
    last = history.last_reversal(journal.of_plan(tx, run.slug), run)
    if last and last.purpose is Purpose.UNDO and last.state in RESUMABLE:  # what it has finished must not run again
        entry = scheduler.current(last)
        again = entry and (entry.failed or entry.progress is Progress.STOPPED)
        transitions.resume(tx, transitions.taken_over(last, actor), "retry" if again else "continue")
    else:
        begin(tx, actor, run, Purpose.UNDO)


def begin(tx: Tx, actor: Actor, of: Run, purpose: Purpose) -> None:
    transitions.require_idle(tx, of.slug)
    undoing = purpose is Purpose.UNDO
    if not (tasks := history.undo_tasks(journal.of_plan(tx, of.slug), of) if undoing else history.redo_tasks(of)):
        raise Problem("runs.nothing_to_undo", slug=of.slug)
    spec = replace(of.spec, tasks=tuple(tasks), pauses={} if undoing else of.spec.pauses)
    run = Run(0, spec, blank_journal(spec), actor.address, actor.language, actor.person.id, time.time(), of.revision)
    run = replace(run, purpose=purpose, parent=of.id, spent=True, machine=of.machine)
    transitions.log(tx, "undo_started", run, purpose=purpose, hosts=sorted(run.hosts))
    transitions.proceed(tx, journal.add(tx, run))


async def undo_edits(env: Environment, job: Job, work: UndoEdits) -> None:
    """The edits that a conversation made in Agent mode. They have snapshots, but no journal."""
    texts = Texts(work.language, job.address.platform)

    def intend(tx: Tx) -> bool:
        """The direction is fixed first, or a second attempt would undo the undo."""
        changes = snapshots.of(tx, work.scope)
        files = changes or snapshots.of(tx, work.scope, snapshots.Standing.REVERSAL)
        if not changes and env.rights.needed(file.host for file in files) > 1:
            raise Problem("runs.redo_needs_two")
        about = {"person": work.person, "conversation": job.address.key, "purpose": "undo" if changes else "redo"}
        for host, path in dict.fromkeys((file.host, file.path) for file in files):
            audit.append(tx, "change_started", host=host, action=path, **about)
        jobs.note(tx, job, replace(work, redo=not changes))
        return not changes

    redo = await env.database.do(intend) if work.redo is None else work.redo
    body = report.restored(await env.snapshots.restore(work.scope, redo=redo), texts)
    head = texts("runs.no_edits" if not body else "runs.edits_redone" if redo else "runs.edits_undone")
    await env.reply(job, *report.fitted(head, body, "undo.md"))
