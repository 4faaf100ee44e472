"""The questions at which a run that is going well waits for a person."""

from dataclasses import replace

from bot.domain.markdown import fence, paragraphs
from bot.policy.secrets import Masker
from bot.runs import journal, overview, report, scheduler, transitions
from bot.runs.card import step_text
from bot.runs.run import Purpose, Run
from bot.store.schema import Tx
from bot.store.tables import RunState


def before_a_step(tx: Tx, run: Run, masker: Masker) -> None:
    """In a step-by-step review, or before an undo command that may not be due."""
    run, entries = _pause(tx, run), scheduler.asked(run)
    texts, task = run.texts, entries[0].task
    hosts = report.named((each.task.subject for each in entries), texts)
    if run.purpose is Purpose.RUN:
        head = texts("runs.review", slug=run.slug, number=task.number, total=run.spec.steps[-1].number)
        body = str(step_text(run.spec.outline[task.number - 1] if task.stage else task, texts))
        body = f"{texts('rollouts.card_hosts', count=len(entries), hosts=hosts)}\n{body}" if task.stage else body
        names = ["step", "skip", "rest", "stop"]
    else:
        parent = replace(journal.get(tx, run.parent), language=run.language)
        head = texts("runs.confirm_undo", slug=run.slug)
        steps = report.blocks([parent.entries[each.task.source] for each in entries], parent, brief=True)
        body = "\n".join([*steps, fence("\n".join(dict.fromkeys(each.task.command for each in entries)), "sh")])
        names = ["undo" if run.purpose is Purpose.UNDO else "step", "skip", "stop"]
    text, file = report.fitted(head, masker.mask(body), f"{run.slug}-{task.number}.md")
    transitions.ask(tx, run, text, names, file)


def after_the_canary(tx: Tx, run: Run, wave: int) -> None:
    run = _pause(tx, run)
    stage = next(task.stage for task in run.spec.tasks if task.wave >= wave)
    entries = [each for each in run.entries if each.task.stage == stage]
    canaries, waiting = scheduler.canaries(run, stage), (each.task.subject for each in entries if not each.settled)
    first, rest = report.named(canaries, run.texts), report.named(waiting, run.texts)
    so_far = overview.outcomes([each for each in entries if each.task.subject in canaries], run)
    text = paragraphs(
        run.texts("rollouts.paused", slug=run.slug, hosts=first),
        "\n".join(so_far),
        run.texts("rollouts.go_on", hosts=rest),
    )
    undo = ["undo"] if run.purpose is Purpose.RUN and any(each.tries for each in run.steps) else []
    transitions.ask(tx, run, text, ["continue", *undo, "stop"], wave=wave)


def _pause(tx: Tx, run: Run) -> Run:
    transitions.show(tx, run := transitions.pause(tx, run, RunState.ASKING))
    return run
