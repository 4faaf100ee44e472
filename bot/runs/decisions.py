"""What the buttons under a run's questions do."""

from dataclasses import replace
from typing import Any

from bot.bus import jobs, questions
from bot.bus.questions import Question
from bot.config.schema import Config
from bot.domain.chat import Address
from bot.domain.markdown import escape, fence
from bot.domain.problem import Problem
from bot.runs import report, transitions, undo
from bot.runs.preflight import approvals_needed
from bot.runs.work import Replan
from bot.store import audit, runs
from bot.store.runs import Purpose, Run, Stage
from bot.store.schema import Tx

# On a two-person host these take two. Looking, stopping and undoing take one.
_GOING_ON = ("continue", "retry", "skip", "unguarded", "anyway", "redo")


def answer(tx: Tx, config: Config, question: Question, choice: str, person: str) -> None:
    run = runs.get(tx, question.subject["run"])
    if choice not in question.choices or not questions.close(tx, question, choice):
        raise Problem("runs.answered")
    place = question.address.key
    audit.append(
        tx, "run_answered", person=person, plan=run.slug, revision=run.revision, conversation=place, choice=choice
    )
    address = question.address
    if choice in _GOING_ON and run.purpose is not Purpose.UNDO and approvals_needed(config, run) > 1:
        first = question.subject.get("first") if question.subject.get("choice") == choice else None
        if first in (None, person):
            return _ask_a_second(tx, run, question, choice, person)
        address = Address.parse(question.subject["place"])
        run = replace(run, approvers=tuple(dict.fromkeys((*run.approvers, first, person))))
    if run.stage is Stage.ASKING:
        _while_asking(tx, replace(run, person=person), question, choice)
    elif choice in ("undo", "earlier"):
        target = runs.get(tx, int(question.subject["earlier"])) if choice == "earlier" else run
        undo.take_back(tx, target, address, run.language, person)
    elif choice == "redo":
        transitions.withdraw_questions(tx, run)
        undo.begin(tx, replace(run, address=address, person=person), Purpose.REDO)
    elif choice != "leave":
        transitions.resume(tx, run, choice, person, address)
    return None


def _ask_a_second(tx: Tx, run: Run, question: Question, choice: str, person: str) -> None:
    """Here, and wherever the plan was approved, since the two may share no chat."""
    texts, home = report.texts_of(run), Address.parse(question.subject.get("place", question.address.key))
    subject = {name: value for name, value in question.subject.items() if name != "run"}
    subject |= {"first": person, "choice": choice, "place": home.key}
    parts = [report.block(run.current, run, texts, brief=True)] if run.current and choice != "redo" else []
    parts += [fence(subject["difference"][:1500], "diff")] if "difference" in subject else []
    parts += [f"{escape(person)}: **{texts(f'runs.choice_{choice}')}**"]
    text = "\n".join([*parts, texts("plans.more_approvers", slug=run.slug, count=1)])
    approvals = (each for each in audit.entries(tx, plan=run.slug) if each["event"] == "approved")
    places = [Address.parse(each["conversation"]) for each in approvals if _is_anothers(each, run, person)]
    transitions.withdraw_questions(tx, run)
    for place in dict.fromkeys([home, *(each for each in places if each.route == each.platform)]):
        transitions.ask(tx, replace(run, address=place), text, list(question.choices), None, **subject)


def _is_anothers(approval: dict[str, Any], run: Run, person: str) -> bool:
    return bool(approval.get("conversation") and approval["revision"] == run.revision and approval["person"] != person)


def _while_asking(tx: Tx, run: Run, question: Question, choice: str) -> None:
    if choice == "anyway":
        transitions.proceed(tx, run)
    elif choice == "rest":
        transitions.proceed(tx, replace(run, review=False, decision=""))
    elif choice in ("step", "undo", "skip"):
        transitions.proceed(tx, replace(run, decision="skip" if choice == "skip" else "step"))
    elif run.spent:
        transitions.end(tx, run, Stage.STOPPED)
    else:
        transitions.cancel(tx, run, report.texts_of(run)("runs.not_started", slug=run.slug))
    if choice == "replan":
        transitions.withdraw_questions(tx, run)
        jobs.post(tx, run.address, jobs.INBOX, Replan(run.slug, question.subject["difference"], run.person))
