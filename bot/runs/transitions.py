"""The turns that a run takes. Each is stored in one transaction together with what is said about it."""

import secrets
import time
from dataclasses import replace

from bot.bus import jobs, outbox, questions
from bot.bus.jobs import Job
from bot.bus.questions import Choice
from bot.domain.chat import Address, File
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.runs import report
from bot.runs.work import Advance, RunEnded, Tidy
from bot.store import audit, runs
from bot.store.runs import Entry, Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx

QUESTION = "run"
REPEATABLE = (Task.CHECK, Task.RESTORE)  # one that was cut short is part of going on
_STYLES = {"continue": "primary", "step": "primary", "replan": "primary", "anyway": "danger", "unguarded": "danger"}


def lane(run: Run) -> str:
    return f"run:{run.id}"


def job_of(tx: Tx, run: Run) -> Job | None:
    return next(iter(jobs.waiting(tx, run.address, lane=lane(run), kind=Advance)), None)


def proceed(tx: Tx, run: Run, *, recover: bool = False) -> Run:
    """Hand the run to a worker. With `recover`, only to find out where it stands."""
    withdraw_questions(tx, run)
    jobs.post(tx, run.address, lane(run), Advance(run.id, recover))
    return runs.update(tx, run, stage=Stage.WORKING)


def resume(tx: Tx, run: Run, decision: str, person: str, address: Address) -> Run:
    """Go on after a failure, a stop or a crash, because this person said so."""
    if any(other.stage in runs.UNDER_WAY for other in runs.of_plan(tx, run.slug)):
        raise Problem("runs.already_running", slug=run.slug)
    if run.purpose is Purpose.RUN and _is_superseded(tx, run):
        raise Problem("runs.superseded", slug=run.slug)
    if run.purpose is Purpose.RUN and run.spent:
        permit = ledger.resume(tx, run.slug, run.digest, person)
        run = replace(run, approvers=tuple(dict.fromkeys((*run.approvers, *permit.approvers))))
    if decision == "retry" and run.current is None:
        again = [each for each in run.entries if not each.settled or (each.task is Task.CHECK and each.command)]
        for entry in again:
            run = runs.record(tx, run, afresh(entry))
        decision = ""
    run = replace(run, decision=decision, person=person, address=address, round=run.round + 1)
    return proceed(tx, run, recover=decision == "look")


def afresh(entry: Entry) -> Entry:
    blank = Entry(entry.position, entry.task, entry.number, entry.text, entry.host, entry.command, entry.seconds)
    return replace(blank, tries=entry.tries)


def show(tx: Tx, run: Run) -> None:
    outbox.say(tx, run.address, report.checklist(run), slot=f"run:{run.id}:{run.round}")


def ask(tx: Tx, run: Run, text: str, names: list[str], file: File | None = None, **subject: str) -> None:
    texts = report.texts_of(run)
    choices = [Choice(name, texts.plain(f"runs.choice_{name}"), _STYLES.get(name, "")) for name in names]
    about = {"run": run.id, **subject}
    questions.ask(tx, run.address, QUESTION, text, choices, topic=run.slug, subject=about, file=file)


def withdraw_questions(tx: Tx, run: Run) -> None:
    """A plan has one run's questions at a time: any others are out of date."""
    for question in questions.unanswered(tx, kind=QUESTION, topic=run.slug):
        questions.close(tx, question)


def pause(tx: Tx, run: Run, stage: Stage) -> Run:
    """Free the hosts while a person thinks, and note the files so that a change meanwhile is seen."""
    jobs.post(tx, run.address, lane(run), Tidy(run.id))
    baseline = run.baseline or new_baseline(run)
    return runs.update(tx, run, stage=stage, holding=False, lease_until=0, decision="", baseline=baseline)


def new_baseline(run: Run) -> str:
    return f"run:{run.id}:{secrets.token_hex(4)}"


def cancel(tx: Tx, run: Run, text: str, failure: str = "") -> None:
    """End a run that has changed nothing. Its approval is left unspent."""
    run = pause(tx, replace(run, receipt=text, ended_at=time.time()), Stage.CANCELLED)
    outbox.say(tx, run.address, text)
    _announce(tx, run, failure)


def end(tx: Tx, run: Run, stage: Stage, remark: str = "") -> None:
    run = replace(run, stage=stage, ended_at=time.time())
    run = pause(tx, replace(run, receipt="\n\n".join(filter(None, [report.receipt(run), remark]))), stage)
    latest = not _is_superseded(tx, run)
    if latest:
        _conclude(tx, run)
    if any(entry.tries for entry in run.entries):
        show(tx, run)
    text, file = report.receipt_message(run)
    outbox.say(tx, run.address, f"{text}\n\n{remark}" if file and remark else text, file)
    if latest and stage in runs.RESUMABLE and (names := _ways_on(run)):
        texts, entry = report.texts_of(run), run.current
        where = report.line(entry, run, texts) if entry else ""
        ask(tx, run, f"{where}\n{texts('runs.what_next', slug=run.slug)}".strip(), names)
    _announce(tx, run, report.failure(run))


def _is_superseded(tx: Tx, run: Run) -> bool:
    return any(other.id > run.id and other.spent for other in runs.of_plan(tx, run.slug))


def _ways_on(run: Run) -> list[str]:
    entry = run.current
    undo = ["undo"] if run.purpose is Purpose.RUN and any(each.tries for each in run.steps) else []
    if any(each.progress is Progress.ROLLED_BACK for each in run.entries):
        return []  # the same steps would lock us out again
    if entry is None:
        return ["continue" if all(each.settled for each in run.entries) else "retry", *undo]
    if entry.progress in (Progress.WAITING, Progress.RUNNING) or entry.task in REPEATABLE:
        return ["continue", *undo, "leave"]
    if entry.timer:
        return ["look", *undo]
    if entry.in_doubt:
        return ["look", "retry", "skip", *undo]
    return ["retry", *(["unguarded"] if entry.unarmed else []), "skip", *undo]


def _conclude(tx: Tx, run: Run) -> None:
    if run.purpose is Purpose.RUN:
        if run.spent:
            ledger.conclude(tx, run.slug, run.revision, State(run.stage))
        return
    outcome = {"purpose": run.purpose, "state": run.stage}
    audit.append(tx, "undo_ended", person=run.person, plan=run.slug, revision=run.revision, **outcome)
    if run.stage is Stage.UNDONE:
        ledger.conclude(tx, run.slug, run.revision, State.UNDONE)
    elif run.stage is Stage.DONE and (plan := ledger.get(tx, run.slug)) and plan.state is State.UNDONE:
        ledger.conclude(tx, run.slug, run.revision, State(runs.get(tx, run.parent).stage))


def _announce(tx: Tx, run: Run, failure: str) -> None:
    jobs.post(tx, run.address, jobs.INBOX, RunEnded(run.slug, run.stage, run.receipt, failure, run.person))
