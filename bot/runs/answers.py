"""What the buttons under a run's questions do."""

from dataclasses import replace

from bot.bus import jobs, questions
from bot.bus.questions import Question
from bot.domain.problem import Problem
from bot.runs import journal, report, undo
from bot.store import audit, runs
from bot.store.runs import Purpose, Run, Stage
from bot.store.schema import Tx


def answer(tx: Tx, question: Question, choice: str, person: str) -> None:
    run = runs.get(tx, question.subject["run"])
    if choice not in question.choices or not questions.close(tx, question, choice):
        raise Problem("runs.answered")
    place = question.address.key
    audit.append(
        tx, "run_answered", person=person, plan=run.slug, revision=run.revision, conversation=place, choice=choice
    )
    if run.stage is Stage.ASKING:
        _while_asking(tx, replace(run, person=person), question, choice)
    elif choice in ("undo", "earlier"):
        target = runs.get(tx, int(question.subject["earlier"])) if choice == "earlier" else run
        undo.take_back(tx, target, question.address, run.language, person)
    elif choice == "redo":
        undo.begin(tx, replace(run, address=question.address, person=person), Purpose.REDO)
    elif choice != "leave":
        journal.resume(tx, run, choice, person, question.address)


def _while_asking(tx: Tx, run: Run, question: Question, choice: str) -> None:
    if choice == "anyway":
        journal.proceed(tx, run)
    elif choice in ("step", "skip", "rest"):
        journal.proceed(tx, replace(run, review=choice != "rest", decision="" if choice == "rest" else choice))
    elif run.spent:
        journal.end(tx, run, Stage.STOPPED)
    else:
        journal.cancel(tx, run, report.texts_of(run)("runs.not_started", slug=run.slug))
    if choice == "replan":
        journal.withdraw_questions(tx, run)
        request = {"slug": run.slug, "person": run.person, "difference": question.subject["difference"]}
        jobs.post(tx, run.address, jobs.INBOX, "replan", request)
