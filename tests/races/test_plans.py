"""What holds for plans, approvals, stops and hosts when two transactions overlap on Postgres."""

import time
from dataclasses import replace
from functools import partial

import pytest

from bot.approvals import record, stops
from bot.bus import jobs, questions
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.runs import journal, preflight, transitions
from bot.runs.run import Progress
from bot.runs.work import Advance, ScheduledRun
from bot.store import archive, locks, snapshots, tables
from bot.store.tables import RunState
from tests.runs.rig import AUTHOR, CHAT, sh

OTHER, ELSEWHERE = "telegram:2", Address("telegram", "2")


async def claimed(rig, kind):
    """The newest job of this kind, as a worker would hold it."""
    job = (await rig.do(jobs.waiting, kind=kind))[-1]
    await rig.do(set_worker, job, "worker")
    return job


def set_worker(tx, job, worker):
    tx.execute(tables.jobs.update().filter_by(id=job.id).values(worker=worker))


async def started(rig, slug="plan", address=CHAT):
    await rig.file(sh("true"), slug=slug)
    await rig.start(slug, address=address)
    return (await rig.do(journal.of_plan, slug))[0], await claimed(rig, Advance)


def spend_approval(rig, spec, tx):
    record.spend(tx, ledger.idle(tx, "plan"), preflight.valid_approvers(tx, rig.runs.rights, spec), 1, set())


def take_hosts(run):
    return lambda tx: preflight._take([], tx, run).holding


def hand_over(run, job, tx):
    jobs.finish(tx, job)
    journal.update(tx, run, state=RunState.DELEGATED, lease_until=time.time() + 3600)


async def test_two_texts_get_two_revision_numbers_and_one_text_gets_one(database, overlap):
    def revise(text):
        return lambda tx: ledger.record(tx, "plan", text, "Title").revision

    assert await overlap(revise("a"), revise("a")) == (1, 1)
    assert await overlap(revise("b"), revise("c")) == (2, 3)


async def test_an_approval_is_spent_once(rig, overlap):
    await rig.file(sh("true"))
    await rig.approve()
    spend = partial(spend_approval, rig, await rig.spec())
    _, second = await overlap(spend, spend)
    assert isinstance(second, Problem) and second.phrase.key == "plans.already_running"


async def test_an_approval_does_not_pass_to_a_text_that_is_being_stored(rig, overlap):
    await rig.file(sh("true"))
    await rig.approve()
    spend = partial(spend_approval, rig, await rig.spec())
    _, refusal = await overlap(lambda tx: ledger.record(tx, "plan", "Another text.", "Title"), spend)
    assert isinstance(refusal, Problem) and await rig.state() == "pending"


async def test_two_go_aheads_start_one_run(rig, overlap):
    await rig.file(sh("true"))
    await rig.approve()
    spec = await rig.spec()
    _, second = await overlap(
        lambda tx: rig.runs.start(tx, rig.actor(), spec),
        lambda tx: rig.runs.start(tx, rig.actor(address=ELSEWHERE), spec),
    )
    assert isinstance(second, Problem) and len(await rig.do(journal.of_plan, "plan")) == 1


@pytest.mark.parametrize(("second", "enough"), [(OTHER, True), (AUTHOR, False)])
async def test_two_approvals_at_once_are_enough_only_from_two_people(rig, overlap, second, enough):
    await rig.file(sh("true", "web1"))
    spec = await rig.spec()
    for address in (CHAT, ELSEWHERE):
        await rig.do(questions.ask, address, record.CARD, "A card.", [], topic="plan", subject={"digest": spec.digest})
    assert await overlap(
        lambda tx: rig.runs.approve(tx, rig.actor(), spec),
        lambda tx: rig.runs.approve(tx, rig.actor(second, ELSEWHERE), spec),
    ) == (False, enough)
    assert len(await rig.do(preflight.valid_approvers, rig.runs.rights, spec)) == 1 + enough


async def test_of_two_copies_of_a_runs_question_one_is_answered(rig, overlap):
    run, job = await started(rig)

    def ask_in_both(tx):
        jobs.finish(tx, job)
        for address in (CHAT, ELSEWHERE):
            paused = journal.update(tx, run, state=RunState.ASKING)
            transitions.ask(tx, replace(paused, address=address), "Go on?", ["rest"])
        return [questions.latest(tx, address) for address in (CHAT, ELSEWHERE)]

    here, there = await rig.do(ask_in_both)
    _, second = await overlap(
        lambda tx: rig.runs.answer(tx, rig.actor(), here, "rest"),
        lambda tx: rig.runs.answer(tx, rig.actor(OTHER, ELSEWHERE), there, "rest"),
    )
    assert isinstance(second, Problem) and len(await rig.do(jobs.waiting, kind=Advance)) == 1


@pytest.mark.parametrize(("slug", "address"), [("", CHAT), ("plan", ELSEWHERE)])
async def test_no_intent_is_stored_once_a_stop_is_being_stored(rig, overlap, slug, address):
    run, job = await started(rig)
    await rig.do(journal.update, run, spent=True)
    stopped = await overlap(
        lambda tx: rig.runs.stop(tx, rig.actor(address=address), slug), lambda tx: jobs.hold(tx, job)
    )
    assert stopped == (True, True)


async def test_a_stop_finds_a_run_that_is_being_started(rig, overlap):
    await rig.file(sh("true"))
    await rig.approve()
    spec = await rig.spec()
    await overlap(lambda tx: rig.runs.start(tx, rig.actor(), spec), rig.stop("plan", ELSEWHERE))
    assert [run.state for run in await rig.do(journal.of_plan, "plan")] == ["cancelled"]


async def test_a_stop_that_is_being_noted_covers_an_earlier_go_ahead(rig, overlap):
    go_ahead = rig.actor()
    _, refusal = await overlap(
        lambda tx: stops.note(tx, None, "plan", time.time(), time.time()),
        lambda tx: stops.require_none_since(tx, go_ahead, "plan"),
    )
    assert isinstance(refusal, Problem)


async def test_a_stop_goes_by_how_a_run_has_just_ended(rig, overlap):
    run, _ = await started(rig)
    run = await rig.do(journal.update, run, spent=True)
    _, found = await overlap(lambda tx: journal.update(tx, run, state=RunState.DONE), rig.stop())
    assert not found and (await rig.do(journal.get, run.id)).state == "done"


async def test_a_booking_that_falls_due_sees_that_it_is_being_called_off(rig, overlap):
    await rig.file(sh("true"))
    await rig.approve()
    await rig.do(rig.runs.schedule, rig.actor(), await rig.spec(), time.time())
    job = await claimed(rig, ScheduledRun)
    called_off = await overlap(
        lambda tx: rig.runs.hold_back(tx, rig.actor(address=ELSEWHERE), "plan"), lambda tx: jobs.hold(tx, job)
    )
    assert called_off == (True, True)


async def test_two_runs_never_hold_one_host(rig, overlap):
    (one, _), (other, _) = await started(rig), await started(rig, "other", ELSEWHERE)
    assert await overlap(take_hosts(one), take_hosts(other)) == (True, False)


async def test_a_host_stays_taken_while_its_run_hands_over_to_the_model(rig, overlap):
    (one, job), (other, _) = await started(rig), await started(rig, "other", ELSEWHERE)
    one = await rig.do(journal.update, one, holding=True)
    assert (await overlap(partial(hand_over, one, job), take_hosts(other)))[1] is False


async def test_a_host_stays_taken_if_its_run_hands_over_just_after_it_was_listed(rig, database, monkeypatch):
    (one, job), (other, _) = await started(rig), await started(rig, "other", ELSEWHERE)
    one, holders = await rig.do(journal.update, one, holding=True), journal.holders

    def list_then_hand_over(tx):
        listed = holders(tx)
        database.blocking(partial(hand_over, one, job))
        return listed

    monkeypatch.setattr(journal, "holders", list_then_hand_over)
    assert await rig.do(take_hosts(other)) is False


async def test_a_host_stays_taken_while_a_worker_that_was_taken_for_dead_stores_an_intent(rig, overlap):
    (one, job), (other, _) = await started(rig), await started(rig, "other", ELSEWHERE)
    one = await rig.do(journal.update, one, holding=True)
    intent = replace(one.entries[0], progress=Progress.RUNNING, tries=1, busy_until=time.time() + 3600)

    async def take_over():
        await rig.do(set_worker, job, None)
        return await rig.do(take_hosts(other))

    _, took = await overlap(lambda tx: jobs.hold(tx, job), take_over(), then=lambda tx: journal.record(tx, one, intent))
    assert took is False


async def test_asking_for_a_host_does_not_deadlock_with_its_holder(rig, overlap, monkeypatch):
    """Postgres would end one of the two and it would run again, but only after both had stood still."""
    (one, job), (other, _) = await started(rig), await started(rig, "other", ELSEWHERE)
    one = await rig.do(journal.update, one, holding=True)
    monkeypatch.setattr(locks, "is_deadlock", lambda error: False)
    _, took = await overlap(lambda tx: jobs.hold(tx, job), take_hosts(other), then=lambda tx: journal.update(tx, one))
    assert took is False


async def test_a_run_that_a_worker_is_just_claiming_is_not_adopted(rig, overlap, monkeypatch):
    monkeypatch.setattr("bot.runs.service.HANDOVER_SECONDS", 0)
    _, job = await started(rig)
    await rig.do(set_worker, job, None)
    _, adopted = await overlap(
        lambda tx: set_worker(tx, job, "worker"), lambda tx: rig.runs.adopt(tx, "plan", ELSEWHERE)
    )
    assert adopted is False


async def test_two_cards_of_one_plan_can_be_made_at_once(database, overlap):
    def remember(fingerprint):
        return lambda tx: snapshots.remember(tx, "baseline", {("", "/a"): fingerprint})

    assert await overlap(remember("first"), remember("second")) == (None, None)
    assert await overlap(*[lambda tx: archive.keep(tx, "plan", "plan", "Some words.")] * 2) == (None, None)
    assert await database.do(snapshots.remembered, "baseline") == {("", "/a"): "first"}
