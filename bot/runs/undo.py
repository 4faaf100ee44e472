"""Deciding what /undo means for a plan, and setting it going."""

import time
from dataclasses import replace

from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.i18n.texts import Texts
from bot.plans.format.parse import parse
from bot.runs import compile, transitions
from bot.store import audit, runs
from bot.store.runs import Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx


def request(tx: Tx, slug: str, address: Address, texts: Texts, person: str) -> None:
    history = runs.of_plan(tx, slug)
    changed = [run for run in history if run.purpose is Purpose.RUN and any(entry.tries for entry in run.steps)]
    if not changed:
        raise Problem("runs.nothing_to_undo", slug=slug)
    target, *earlier = changed
    last = _last_reversal(history, target)
    if not (last and last.stage is Stage.UNDONE):
        return take_back(tx, target, address, texts.language, person)
    # The same command sent twice must not quietly put the change back.
    before = next((run for run in earlier if not _is_undone(history, run)), None)
    transitions.withdraw_questions(tx, target)
    names, subject = (["redo", "earlier", "leave"], {"earlier": str(before.id)}) if before else (["redo", "leave"], {})
    here = replace(target, address=address, language=texts.language)
    return transitions.ask(tx, here, texts("runs.already_undone", slug=slug), names, None, **subject)


def take_back(tx: Tx, run: Run, address: Address, language: str, person: str) -> None:
    last = _last_reversal(runs.of_plan(tx, run.slug), run)
    if last and last.purpose is Purpose.UNDO and last.stage in runs.RESUMABLE:
        # Its finished undo commands must not run again.
        for entry in last.entries:
            if entry.progress in (Progress.FAILED, Progress.TIMED_OUT, Progress.STOPPED):
                last = runs.record(tx, last, transitions.afresh(entry))
        transitions.resume(tx, replace(last, language=language), "continue", person, address)
    else:
        begin(tx, replace(run, address=address, language=language, person=person), Purpose.UNDO)


def begin(tx: Tx, of: Run, purpose: Purpose) -> None:
    history, plan = runs.of_plan(tx, of.slug), parse(of.text)
    if any(other.stage in runs.UNDER_WAY for other in history):
        raise Problem("runs.already_running", slug=of.slug)
    entries = (
        compile.of_undo(of, plan, _undone_steps(history, of)) if purpose is Purpose.UNDO else compile.of_redo(of, plan)
    )
    if not entries:
        raise Problem("runs.nothing_to_undo", slug=of.slug)
    run = Run(0, of.slug, of.digest, of.address, of.language, of.person, of.text, time.time(), Stage.WORKING, purpose)
    run = replace(run, parent=of.id, spent=True, revision=of.revision, hosts=of.hosts, entries=entries)
    asked = {"person": of.person, "conversation": of.address.key, "purpose": purpose}
    audit.append(tx, "undo_started", plan=of.slug, revision=of.revision, **asked)
    transitions.proceed(tx, runs.add(tx, run))


def _last_reversal(history: list[Run], run: Run) -> Run | None:
    return next((other for other in history if other.parent == run.id), None)


def _undone_steps(history: list[Run], run: Run) -> set[int]:
    entries = (entry for other in history if other.parent == run.id for entry in other.entries)
    return {entry.number for entry in entries if entry.task is Task.COMMAND and entry.progress is Progress.DONE}


def _is_undone(history: list[Run], run: Run) -> bool:
    last = _last_reversal(history, run)
    return bool(last and last.stage is Stage.UNDONE)
