"""The one way in to runs, for chat, command line and schedule alike. Rights are checked here.

A request is a row and a job. The work happens in the job, and its results go to the outbox.
"""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bot.approvals import record, stops
from bot.approvals.rights import Actor
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Question
from bot.bus.worker import Handlers
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.turn import Change
from bot.plans import ledger
from bot.plans.format.plan import Plan
from bot.runs import advance, decisions, drift, journal, locks, rehearsal, scheduler, transitions, undo, verify
from bot.runs.actions.open import OpenStep
from bot.runs.compile import compile_plan, steers_the_bot
from bot.runs.environment import Environment
from bot.runs.placing import on_its_machine
from bot.runs.preflight import valid_approvers
from bot.runs.run import Progress, Run, blank_journal
from bot.runs.spec import Kind, Spec
from bot.runs.work import Advance, Rehearse, ScheduledRun, Tidy, UndoEdits, Verify
from bot.store import audit
from bot.store import locks as store_locks
from bot.store.schema import Tx
from bot.store.tables import RunState

HANDOVER_SECONDS = 10


class RunService:
    def __init__(self, env: Environment) -> None:
        self._env, self.rights = env, env.rights
        self.handlers: Handlers = {
            Advance: on_its_machine(env, partial(advance.advance, env)),
            Tidy: on_its_machine(env, partial(advance.tidy, env)),
            Verify: on_its_machine(env, partial(verify.verify, env)),
            Rehearse: partial(rehearsal.rehearse, env),
            UndoEdits: on_its_machine(env, partial(undo.undo_edits, env)),
        }

    def compile(self, slug: str, text: str, plan: Plan) -> Spec:
        """It blocks."""
        env = self._env
        spec = compile_plan(slug, text, plan, env.config, env.inventory, env.rules)
        if any(env.masker.mask_known(value) != value for each in spec.variables.values() for value in each.values()):
            raise Problem("chat.secret_in_plan", placeholder="{{secret:NAME}}")
        return replace(spec, steers_the_bot=steers_the_bot(spec, env.catalog, env.config.workspace))

    async def remember_files(self, spec: Spec) -> None:
        await drift.remember(self._env, drift.baseline_of(spec), drift.watched(spec, spec.tasks))

    def require_approver(self, tx: Tx, actor: Actor, spec: Spec) -> None:
        second = self.rights.needed(spec.hosts) > 1
        self.rights.require(actor, ledger.author_of(tx, spec.slug), "approve", spec.slug, second=second)
        if spec.steers_the_bot:
            self.rights.require_owner(actor, "approve", spec.slug, "chat.owner_must_approve")

    def approve(self, tx: Tx, actor: Actor, spec: Spec) -> bool:
        """Returns whether the spec now has all the approvals that it needs."""
        self.require_approver(tx, actor, spec)
        needed = self.rights.needed(spec.hosts)
        if 0 < len(valid_approvers(tx, self.rights, spec)) < needed:
            record.drop_stopped(tx, spec.slug)
        record.approve(tx, actor, ledger.idle(tx, spec.slug, spec.text_digest), *spec.digests)
        return len(valid_approvers(tx, self.rights, spec)) >= needed

    def start(self, tx: Tx, actor: Actor, spec: Spec, *, review: bool = False) -> int | None:
        """The approvals are spent only once the run has its hosts, and its files are as they were.

        Returns the run's id, or None if there was an abandoned one to report on instead.
        """
        stops.require_none_since(tx, actor, spec.slug)
        if actor.person.id not in valid_approvers(tx, self.rights, spec):
            raise Problem("plans.not_approved", slug=spec.slug)
        self._close_cards(tx, spec.slug, "run")
        self._unschedule(tx, spec.slug)
        if self.adopt(tx, spec.slug, actor.address):
            return None
        for other in journal.under_way(tx, spec.slug):
            if other.state is RunState.ASKING and not other.spent:
                transitions.pause(tx, replace(other, ended_at=time.time()), RunState.CANCELLED)
        transitions.require_idle(tx, spec.slug)
        run = Run(0, spec, blank_journal(spec), actor.address, actor.language, actor.person.id, time.time())
        run = replace(run, revision=ledger.idle(tx, spec.slug).revision, baseline=drift.baseline_of(spec))
        run = replace(run, review=review, with_model=bool(self._env.config.model or self._env.config.models))
        return transitions.proceed(tx, journal.add(tx, run)).id

    def schedule(self, tx: Tx, actor: Actor, spec: Spec, at: float) -> None:
        stops.require_none_since(tx, actor, spec.slug)
        self.hold_back(tx, actor, spec.slug)
        self._close_cards(tx, spec.slug, "schedule")
        jobs.post(
            tx, actor.address, f"later:{spec.slug}", ScheduledRun(spec.slug, spec.digest, actor.person.id), due=at
        )
        ledger.log(tx, "scheduled", ledger.idle(tx, spec.slug), person=actor.person.id, due=at)

    def hold_back(self, tx: Tx, actor: Actor, slug: str) -> bool:
        """Call off a run that is booked, or that still waits for its hosts. Returns whether one was booked."""
        for run in journal.under_way(tx, slug):
            if not run.spent:
                transitions.stop(tx, run)
        if booked := self._unschedule(tx, slug):
            audit.append(tx, "schedule_cancelled", person=actor.person.id, plan=slug)
        return booked

    def reject(self, tx: Tx, actor: Actor, slug: str) -> None:
        if (plan := ledger.idle(tx, slug)).author != actor.person.id:
            self.rights.require(actor, plan.author, "reject", slug)
        record.reject(tx, plan, actor.person.id)
        self.hold_back(tx, actor, slug)
        self._close_cards(tx, slug, "reject")

    def stop(self, tx: Tx, actor: Actor, slug: str = "") -> bool:
        """Stop one plan anywhere, or every plan here, and say what that means. False if nothing was going on."""
        stops.note(tx, actor.address, slug, actor.received_at, actor.sent_at)
        here = [slug] if slug else [run.slug for run in _stoppable(tx, "") if run.address == actor.address]
        runs = [run for each in dict.fromkeys(here) for run in _stoppable(tx, each)]  # under their plans' locks
        booked = jobs.waiting(tx, lane=slug and f"later:{slug}", kind=ScheduledRun)
        everywhere = slug and (
            actor.person.owner or self.rights.still_counts(actor.person.id, ledger.author_of(tx, slug))
        )
        if everywhere:
            stops.note(tx, None, slug, actor.received_at, actor.sent_at)
        elif slug and {*(run.address for run in runs), *(job.address for job in booked)} - {actor.address}:
            self.require(tx, actor, slug, "stop")
        runs = [run for run in runs if everywhere or run.address == actor.address]
        for run in runs:
            transitions.log(tx, "stop_asked", transitions.taken_over(run, actor))
            transitions.stop(tx, run)
            if run.spent or run.address != actor.address:
                outbox.say(tx, actor.address, actor.texts("runs.stopping", slug=run.slug))
        slugs = [job.read(ScheduledRun).slug for job in booked if everywhere or job.address == actor.address]
        for each in slugs:
            self.hold_back(tx, actor, each)
            outbox.say(tx, actor.address, actor.texts("chat.schedule_cancelled", slug=each))
        return any([self._stop_checks(tx, actor, slug), runs, slugs])

    def undo(self, tx: Tx, actor: Actor, slug: str) -> None:
        self.require(tx, actor, slug, "undo")
        stops.require_none_since(tx, actor, slug)
        if not self.adopt(tx, slug, actor.address):
            undo.request(tx, actor, slug)

    def undo_edits(self, tx: Tx, actor: Actor, scope: str, editor: str) -> None:
        self.rights.require(actor, editor, "undo")
        stops.require_none_since(tx, actor)
        jobs.post(tx, actor.address, UndoEdits.KIND, UndoEdits(scope, actor.language, person=actor.person.id))

    def verify(self, tx: Tx, actor: Actor, slug: str) -> None:
        self.require(tx, actor, slug, "verify")
        stops.require_none_since(tx, actor, slug)
        verify.request(tx, actor, slug)

    def rehearse(self, tx: Tx, actor: Actor, slug: str, plan: Plan) -> None:
        jobs.post(tx, actor.address, f"{Rehearse.KIND}:{secrets.token_hex(4)}", Rehearse(slug, plan, actor.language))

    def answer(self, tx: Tx, actor: Actor, question: Question, choice: str) -> None:
        decisions.answer(tx, self.rights, actor, question, choice)

    def require(self, tx: Tx, actor: Actor, slug: str, action: str) -> None:
        self.rights.require(actor, ledger.author_of(tx, slug), action, slug)

    def adopt(self, tx: Tx, slug: str, address: Address) -> bool:
        """Report here on a run whose process is gone, such as a closed terminal's. False if the plan has none."""
        for run in journal.under_way(tx, slug):
            job = transitions.job_of(tx, run)
            just_posted = job and not job.attempts and time.time() - job.created_at < HANDOVER_SECONDS
            waits_in_a_chat = not job and run.address.route == run.address.platform
            if not (run.address == address or just_posted or waits_in_a_chat or locks.is_attended(tx, run)):
                jobs.withdraw(tx, [job.id] if job else [])
                transitions.proceed(tx, replace(run, address=address, round=run.round + 1), recover=True)
                return True
        return False

    def finish_open_step(
        self, tx: Tx, run_id: int, changes: Sequence[Change], summary: str, tokens: int, cost: float
    ) -> None:
        run = journal.get(tx, run_id)
        run = journal.update(tx, run, tokens=run.tokens + tokens, cost=run.cost + cost)
        if (entry := scheduler.current(run)) and entry.task.kind is Kind.OPEN:
            run = journal.record(tx, run, OpenStep(self._env, run).accounted(entry, changes, summary))
            if run.state is RunState.DELEGATED:
                transitions.proceed(tx, replace(run, lease_until=time.time() + HANDOVER_SECONDS))

    def _stop_checks(self, tx: Tx, actor: Actor, slug: str) -> bool:
        """Verifying and rehearsing, which have no run of their own."""
        verifying, rehearsing = (jobs.waiting(tx, actor.address, kind=kind) for kind in (Verify, Rehearse))
        ids = [job.id for job in verifying if slug in ("", journal.get(tx, job.read(Verify).run).slug)]
        ids += [job.id for job in rehearsing if slug in ("", job.read(Rehearse).slug)]
        jobs.stop(tx, ids)
        return bool(ids)

    def _unschedule(self, tx: Tx, slug: str) -> bool:
        store_locks.plan(tx, slug)
        booked = [job.id for job in jobs.waiting(tx, lane=f"later:{slug}") if not job.stopped]
        jobs.stop(tx, booked)  # one that has just fallen due is already a worker's
        jobs.withdraw(tx, booked)
        return bool(booked)

    def _close_cards(self, tx: Tx, slug: str, answer: str) -> None:
        for question in questions.unanswered(tx, kind=record.CARD, topic=slug):
            questions.close(tx, question, answer)


def _stoppable(tx: Tx, slug: str) -> list[Run]:
    under_way = journal.under_way(tx, slug)
    left_running = (run for run in journal.busy(tx, time.time()) if _is_left_running(run) and slug in ("", run.slug))
    return [*under_way, *left_running]


def _is_left_running(run: Run) -> bool:
    return run.state is RunState.INTERRUPTED and any(entry.progress is Progress.RUNNING for entry in run.entries)
