"""A run's changes of state. Each is stored in one transaction together with what is said about it."""

import secrets
import time
from dataclasses import replace
from typing import Any

from bot.approvals import record
from bot.approvals.rights import Actor
from bot.bus import jobs, outbox, questions
from bot.bus.jobs import Job
from bot.bus.questions import Choice
from bot.domain.chat import Address, File
from bot.domain.markdown import paragraphs
from bot.domain.problem import Problem
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.runs import history, journal, receipt, report, scheduler
from bot.runs.run import RESUMABLE, Purpose, Run
from bot.runs.work import Advance, RunEnded, Tidy
from bot.store import audit, conversations, people
from bot.store.schema import Tx
from bot.store.tables import RunState

QUESTION = "run"
STALE_SECONDS = 15 * 60
_STYLES = {"continue": "primary", "step": "primary", "replan": "primary", "anyway": "danger", "unguarded": "danger"}


def lane(run: Run) -> str:
    return f"run:{run.id}"


def job_of(tx: Tx, run: Run) -> Job | None:
    """The newest, since one that was stopped may still be waiting for its last call."""
    return next(reversed(jobs.waiting(tx, run.address, lane=lane(run), kind=Advance)), None)


def is_stale(job: Job) -> bool:
    """A go-ahead is asked about again if a crash cut into it, or if no worker took it up for long."""
    return job.attempts > 1 or time.time() - job.created_at > STALE_SECONDS


def taken_over(run: Run, actor: Actor) -> Run:
    return replace(run, person=actor.person.id, address=actor.address, language=actor.language)


def require_idle(tx: Tx, slug: str) -> None:
    if journal.under_way(tx, slug):
        raise Problem("runs.already_running", slug=slug)


def proceed(tx: Tx, run: Run, *, recover: bool = False) -> Run:
    """Hand the run to a worker. With `recover`, only to find out where it stands."""
    withdraw_questions(tx, run)
    jobs.post(tx, run.address, lane(run), Advance(run.id, recover))
    return journal.update(tx, run, state=RunState.WORKING)


def resume(tx: Tx, run: Run, decision: str) -> None:
    """Go on after a failure, a stop or a crash, because a person said so."""
    require_idle(tx, run.slug)
    run = journal.record(tx, replace(run, round=run.round + 1), *scheduler.choose(run, decision))
    next_up = scheduler.schedule(run)
    if decision == "continue" and isinstance(next_up, scheduler.Pause) and not next_up.seconds:
        run = replace(run, released=next_up.wave)  # this answers the same question
    proceed(tx, run, recover=decision == "look")


def stop(tx: Tx, run: Run) -> None:
    """Once this is stored, no further task can record its intent."""
    if run.spent and not job_of(tx, run):
        proceed(tx, run)
    jobs.stop(tx, [job.id] if (job := job_of(tx, run)) else [])
    if not run.spent:
        cancel(tx, run)


def show(tx: Tx, run: Run) -> None:
    outbox.status(tx, run.address, receipt.checklist(run), slot=f"run:{run.id}:{run.round}")


def ask(tx: Tx, run: Run, text: str, names: list[str], file: File | None = None, **subject: Any) -> None:
    choices = [Choice(name, run.texts.plain(f"runs.choice_{name}"), _STYLES.get(name, "")) for name in names]
    questions.ask(
        tx, run.address, QUESTION, text, choices, topic=run.slug, subject=subject | {"run": run.id}, file=file
    )


def withdraw_questions(tx: Tx, run: Run) -> None:
    """A plan has one run's questions at a time: any others are out of date."""
    for question in questions.unanswered(tx, kind=QUESTION, topic=run.slug):
        questions.close(tx, question)


def pause(tx: Tx, run: Run, state: RunState) -> Run:
    """Free the hosts while a person thinks, and note the files so that a change meanwhile is seen."""
    jobs.post(tx, run.address, lane(run), Tidy(run.id))
    baseline = run.baseline or new_baseline(run)
    return journal.update(tx, run, state=state, holding=False, lease_until=0, baseline=baseline)


def new_baseline(run: Run) -> str:
    return f"run:{run.id}:{secrets.token_hex(4)}"


def cancel(tx: Tx, run: Run, remark: str = "", failure: str = "") -> None:
    """End a run that has changed nothing. Its approval is left unspent."""
    withdraw_questions(tx, run)
    text = f"{run.texts('runs.not_started', slug=run.slug)} {remark}".strip()
    run = pause(tx, replace(run, receipt=text, ended_at=time.time()), RunState.CANCELLED)
    _report(tx, run, text, None, [], failure)
    for place in _also_concerned(tx, run) if failure else ():  # they have heard that it was started
        texts = Texts(conversations.get(tx, place).language, place.platform)
        outbox.say(tx, place, f"{texts('runs.not_started', slug=run.slug)} {remark}")


def end(tx: Tx, run: Run, state: RunState, remark: str = "") -> None:
    run = pause(tx, replace(run, ended_at=time.time()), state)
    is_latest = run.purpose is not Purpose.RUN or not journal.has_run(tx, run.slug, after=run.id)
    plan_state, earlier = _conclude(tx, run) if is_latest and run.spent else (None, None)
    head = receipt.headline(run, partly=plan_state is State.PARTLY_UNDONE, earlier=bool(earlier))
    approvers = people.names_of(tx, run.approvers or (run.person,))
    run = journal.update(tx, run, receipt=receipt.receipt(run, head, remark, approvers))
    if any(entry.tries for entry in run.entries):
        show(tx, run)
    names = scheduler.ways_on(run) if is_latest and state in RESUMABLE else ["earlier", "leave"] if earlier else []
    text, file = receipt.receipt_message(run, head, remark, approvers)
    _report(tx, run, text, file, names, report.failure(run) if is_latest else "", earlier=earlier.id if earlier else 0)
    for place in _also_concerned(tx, run):
        there = replace(run, address=place, language=conversations.get(tx, place).language)
        head = receipt.headline(there, partly=plan_state is State.PARTLY_UNDONE, earlier=bool(earlier))
        elsewhere = there.texts("runs.ended_elsewhere", slug=run.slug)
        outbox.say(tx, place, paragraphs(head, *receipt.state_of_hosts(there), elsewhere))


def log(tx: Tx, event: str, run: Run, **details: Any) -> None:
    about = {"person": run.person, "plan": run.slug, "revision": run.revision, "conversation": run.address.key}
    audit.append(tx, event, **about, **details)


def _conclude(tx: Tx, run: Run) -> tuple[State | None, Run | None]:
    """Give the plan its state. Returns that and, after an undo, an earlier run that is still in place."""
    if run.purpose is Purpose.RUN:
        log(tx, "run_ended", run, state=run.state)
        ledger.conclude(tx, run.slug, run.revision, State(run.state))
        return State(run.state), None
    log(tx, "undo_ended", run, purpose=run.purpose, state=run.state)
    runs = journal.of_plan(tx, run.slug)
    if state := history.state_after(runs, run):
        log(tx, "undone" if run.purpose is Purpose.UNDO else "redone", run, state=state)
        ledger.conclude(tx, run.slug, history.forward(runs)[0].revision, state)
    return state, next(iter(history.in_place(runs)), None) if run.state is RunState.UNDONE else None


def _report(tx: Tx, run: Run, text: str, file: File | None, names: list[str], failure: str, **subject: Any) -> None:
    """One message, and so one notification, with all that can be done next under it."""
    if failure and run.with_model:
        names, subject = [*names, "diagnose"], subject | {"failure": failure}
    if names:
        ask(tx, run, text, names, file, **subject)
    else:
        outbox.say(tx, run.address, text, file)
    jobs.post(tx, run.address, jobs.INBOX, RunEnded(run.slug, run.state, run.receipt, failure, run.person))


def _also_concerned(tx: Tx, run: Run) -> list[Address]:
    """The other chats in which the plan was made or approved."""
    plan = ledger.get(tx, run.slug)
    places = [Address.parse(plan.conversation)] if plan and plan.conversation else []
    places += record.places_of_others(tx, run.slug, run.revision, run.person)
    return [place for place in dict.fromkeys(places) if place != run.address and place.route == place.platform]
