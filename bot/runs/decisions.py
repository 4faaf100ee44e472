"""What the buttons under a run's questions do."""

from dataclasses import replace

from bot.approvals import record, stops, two_person
from bot.approvals.rights import Actor, Rights
from bot.bus import jobs, questions
from bot.bus.questions import Question
from bot.domain.chat import Address
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.runs import journal, report, scheduler, transitions, undo, verify
from bot.runs.run import Purpose, Run
from bot.runs.work import Replan
from bot.store import people
from bot.store.schema import Tx
from bot.store.tables import RunState

_HARMLESS = ("look", "leave", "stop", "cancel", "replan")
# On a two-person host these take two. Looking, stopping and undoing take one.
_GOING_ON = ("continue", "retry", "skip", scheduler.UNGUARDED, scheduler.WITHOUT, "anyway", "redo", "verify")


def answer(tx: Tx, rights: Rights, actor: Actor, question: Question, choice: str) -> None:
    run = transitions.taken_over(journal.get(tx, question.subject["run"]), actor)
    author, agreed = ledger.author_of(tx, run.slug), [actor.person.id]
    rights.require(actor, author, choice, run.slug, second="first" in question.subject)
    if choice not in _HARMLESS:
        stops.require_none_since(tx, actor, run.slug)
    if choice not in question.choices or not questions.close(tx, question, choice):
        raise Problem("runs.answered")
    transitions.log(tx, "run_answered", run, choice=choice)
    home = Address.parse(question.subject.get("place", question.address.key))
    if choice in _GOING_ON and run.purpose is not Purpose.UNDO and rights.needed(run.spec.hosts) > 1:
        if not (partner := two_person.partner(tx, rights, actor, question, choice, author)):
            return _ask_a_second(tx, actor, replace(run, address=home), question, choice)
        agreed.insert(0, partner)
    return _carry_out(tx, replace(actor, address=home), replace(run, address=home), question, choice, agreed)


def _carry_out(tx: Tx, actor: Actor, run: Run, question: Question, choice: str, agreed: list[str]) -> None:
    if choice in ("verify", "leave"):
        _close_copies(tx, question)
        if choice == "verify":
            verify.post(tx, actor, run, confirmed=True)
    elif run.state is RunState.ASKING and "wave" in question.subject:
        _after_the_canary(tx, actor, run, question.subject["wave"], choice)
    elif run.state is RunState.ASKING:
        _while_asking(tx, run, question, choice)
    elif choice in ("undo", "earlier"):
        undo.take_back(tx, actor, journal.get(tx, int(question.subject["earlier"])) if choice == "earlier" else run)
    elif choice == "redo":
        undo.begin(tx, actor, run, Purpose.REDO)
    else:
        if run.purpose is Purpose.RUN and journal.has_run(tx, run.slug, after=run.id):
            raise Problem("runs.superseded", slug=run.slug)
        if run.purpose is Purpose.RUN and run.spent:
            record.resume(tx, ledger.idle(tx, run.slug, run.spec.text_digest), run.spec.digest, agreed, run.hosts)
            run = replace(run, approvers=tuple(dict.fromkeys((*run.approvers, *agreed))))
        transitions.resume(tx, run, choice)


def _ask_a_second(tx: Tx, actor: Actor, run: Run, question: Question, choice: str) -> None:
    """Here, and wherever the plan was approved, since the two may share no chat."""
    texts, person = run.texts, actor.person.id
    subject = question.subject | two_person.first_answer(actor, choice) | {"place": run.address.key}
    del subject["run"]
    parts = [report.where(run, with_output=True)] if choice not in ("redo", "verify") else []
    parts += [verify.doubtful_checks(run)] if choice == "verify" else []
    parts += [fence(subject["difference"][:1500], "diff")] if "difference" in subject else []
    head = texts(
        "runs.needs_a_second", name=people.name_of(tx, person), choice=texts(f"runs.choice_{choice}"), slug=run.slug
    )
    text, file = report.fitted(head, "\n".join(parts), f"{run.slug}.md")
    _close_copies(tx, question)
    for place in dict.fromkeys([run.address, *record.places_of_others(tx, run.slug, run.revision, person)]):
        transitions.ask(tx, replace(run, address=place), text, list(question.choices), file, **subject)


def _close_copies(tx: Tx, question: Question) -> None:
    for other in questions.unanswered(tx, kind=question.kind, topic=question.topic):
        if other.choices == question.choices:
            questions.close(tx, other)


def _after_the_canary(tx: Tx, actor: Actor, run: Run, wave: int, choice: str) -> None:
    if choice == "continue":
        transitions.proceed(tx, replace(run, released=wave, round=run.round + 1))
        return
    transitions.withdraw_questions(tx, run)
    transitions.end(tx, run, RunState.STOPPED)
    if choice == "undo":
        undo.take_back(tx, actor, journal.get(tx, run.id))


def _while_asking(tx: Tx, run: Run, question: Question, choice: str) -> None:
    if choice in ("anyway", "rest"):
        transitions.proceed(tx, replace(run, review=run.review and choice == "anyway"))
    elif choice in ("step", "undo", "skip"):
        decision = "skip" if choice == "skip" else scheduler.ALLOWED
        chosen = [replace(entry, decision=decision) for entry in scheduler.asked(run)]
        transitions.proceed(tx, journal.record(tx, run, *chosen))
    elif run.spent:
        transitions.withdraw_questions(tx, run)
        transitions.end(tx, run, RunState.STOPPED)
    else:
        transitions.cancel(tx, run)
    if choice == "replan":
        transitions.withdraw_questions(tx, run)
        jobs.post(tx, run.address, jobs.INBOX, Replan(run.slug, question.subject["difference"], run.person))
