import asyncio
import time
from collections import defaultdict
from contextlib import closing

import pytest

from bot.bus import jobs, presence, queue
from bot.bus import worker as worker_module
from bot.bus.jobs import LostClaim
from bot.bus.presence import Presence
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.store import chat_migration, upgrade
from tests.bus.conftest import HERE, THERE, Numbered, noting, post, take
from tests.fakes.waiting import until


async def test_a_burst_keeps_its_order_in_each_lane_across_workers(crew):
    done, inside = defaultdict(list), set()

    async def work(job, numbered):
        assert job.address not in inside
        inside.add(job.address)
        await asyncio.sleep(job.id % 3 / 1000)
        done[job.address].append(numbered.n)
        inside.remove(job.address)

    crew.hire(work=work), crew.hire(work=work)
    places = [Address("telegram", str(chat)) for chat in range(5)]
    for number in range(20):
        await asyncio.gather(*(crew.do(post, number, address=place) for place in places))
    await crew.settle()
    assert done == {place: list(range(20)) for place in places} and not crew.failures


async def test_lanes_run_side_by_side(crew):
    meeting = asyncio.Barrier(3)
    crew.hire(work=lambda job, numbered: meeting.wait())
    await crew.do(lambda tx: (post(tx, 1), post(tx, 2, lane="other"), post(tx, 3, address=THERE)))
    await crew.settle()
    assert not crew.failures


async def test_a_key_is_seen_first_only_once(crew):
    sights = await asyncio.gather(*(crew.connect().do(jobs.first_sight, "key") for _ in range(3)))
    assert sorted(sights) == [False, False, True]


async def test_a_dead_workers_jobs_and_duty_move_on_in_order(crew):
    dying, done = Presence(crew.database), []
    dying.wanted = frozenset({"poll"})
    await crew.do(post, 1, 2, 3)
    await crew.do(take, dying)
    heir = crew.hire(work=noting(done))
    heir.presence.wanted = dying.wanted
    await asyncio.sleep(0.4)
    assert not done and dying.has("poll") and not heir.presence.has("poll")
    dying.close()
    await crew.settle()
    assert done == [1, 2, 3] and heir.presence.has("poll")


@pytest.mark.parametrize("either_database", ["postgres"], indirect=True)
async def test_a_frozen_worker_that_wakes_cannot_commit(crew, monkeypatch):
    monkeypatch.setattr(presence, "SILENT_SECONDS", 2)
    frozen, taken = Presence(crew.database), []

    async def work(job, numbered):
        taken.append(job)
        await asyncio.Event().wait()

    await crew.do(post, 1)
    [job] = await crew.do(take, frozen)
    crew.hire(work=work)
    await until(lambda: taken)
    for write, *arguments in ((jobs.finish,), (jobs.hold,), (jobs.note, Numbered()), (jobs.become, Numbered())):
        with pytest.raises(LostClaim):
            await crew.do(write, job, *arguments)
    await frozen.beat_now()
    assert frozen.evicted and taken[0].attempts == 2
    frozen.close()


async def test_a_dead_workers_job_is_free_at_the_next_heartbeat_and_a_live_ones_is_not(database):
    dying = Presence(database)
    await database.do(post, 1, 2)
    [job] = await database.do(take, dying)
    with closing(Presence(database)) as early:
        assert not await database.do(take, early)
    dying.close()
    with closing(Presence(database)) as heir:
        assert [(each.id, each.attempts) for each in await database.do(take, heir)] == [(job.id, 2)]


@pytest.mark.parametrize("ending", ["returns", "fails", "leaves"])
async def test_a_job_that_becomes_its_next_stage_keeps_its_place(crew, ending):
    calls = []

    async def work(job, numbered):
        calls.append((numbered.n, job.attempts))
        if numbered.n == 1:
            await crew.do(jobs.become, job, Numbered(2))
            if ending == "fails":
                raise Problem("store.stuck")
            if ending == "leaves":
                crew.hire(work=work)
                crew.tasks[first].cancel()
                await asyncio.Event().wait()

    first = crew.hire(work=work)
    await crew.do(post, 1, 3)
    await crew.settle()
    assert calls == [(1, 1), (2, 1 if ending == "returns" else 2), (3, 1)] and not crew.failures


async def test_an_offer_is_claimed_once(crew):
    await crew.do(post, 1)
    offers = await crew.do(lambda tx: list(queue.offers_in(tx, [(HERE.key, "in")])))
    assert [len(await crew.do(jobs.claim, worker, offers)) for worker in ("first", "second")] == [1, 0]


async def test_jobs_that_the_last_release_left_waiting_go_on_in_order(crew):
    def as_it_left_them(tx):
        old = upgrade.go_back(tx, "0001").tables
        tx.execute(old["workers"].insert().values(id="gone", seen_at=time.time(), machine="far", standing="member"))
        row = {"route": "telegram", "conversation": HERE.key, "kind": "work", "person": "", "stopped": False}
        row |= {"created_at": 0, "claims": 0, "attempts": 0}
        states = [
            ("in", 0, "gone"),
            ("in", 0, None),
            ("soon", time.time() + 1, None),
            ("far", time.time() + 3600, None),
        ]
        for number, (lane, due, worker) in enumerate(states):
            tx.execute(old["jobs"].insert().values(**row, lane=lane, due=due, worker=worker, payload={"n": number}))

    await crew.do(as_it_left_them)
    crew.hire(work=noting(done := []))
    await until(lambda: len(done) == 3)
    assert sorted(done) == [0, 1, 2] and done.index(0) < done.index(1)
    await crew.do(lambda tx: jobs.stop(tx, [job.id for job in jobs.waiting(tx, lane="far")]))
    await until(lambda: 3 in done)


async def test_a_stopped_job_is_cancelled_and_called_once_more(crew):
    calls = []

    async def work(job, numbered):
        calls.append(job)
        await asyncio.sleep(0 if job.stopped else 60)

    crew.hire(work=work)
    await crew.do(post, 1)
    await until(lambda: calls)
    await crew.do(jobs.stop, [calls[0].id])
    await crew.settle()
    assert [job.stopped for job in calls] == [False, True]


async def test_a_job_waits_until_it_is_due(crew):
    done = []
    crew.hire(work=noting(done))
    await crew.do(lambda tx: (post(tx, 1, lane="a", due=time.time() + 3600), post(tx, 2, due=time.time() + 0.2)))
    await until(lambda: done)
    assert done == [2]


async def test_a_job_that_has_fallen_due_does_not_wait_behind_newer_ones(crew, monkeypatch):
    monkeypatch.setattr(worker_module, "BATCH", 1)
    monkeypatch.setattr("bot.bus.engine.COUNT_EVERY", 2)
    monkeypatch.setattr("bot.bus.engine.BACKLOG", 3)
    await crew.do(lambda tx: [post(tx, n, lane=str(n), due=0 if n else time.time() - 1) for n in range(10)])
    crew.hire(work=noting(done := []))
    await crew.settle()
    assert done == list(range(10))


async def test_a_failure_is_reported_once_and_a_failing_report_stops_nothing(crew):
    reports = []

    def report(tx, job, error):
        reports.append(job.read(Numbered).n)
        post(tx, 99)
        raise KeyError

    async def work(job, numbered):
        raise ValueError

    crew.hire(on_failure=report, work=work)
    await crew.do(post, 1, 2)
    await crew.settle()
    assert reports == [1, 2]


async def test_a_flood_across_chats_leaves_room_for_others_and_for_stop(crew, monkeypatch):
    monkeypatch.setattr(worker_module, "MOST_AT_ONCE", 20)
    monkeypatch.setattr("bot.bus.shares.CROWD", 10)
    started = []

    async def work(job, numbered):
        started.append(numbered.n)
        await asyncio.Event().wait()

    await crew.do(
        lambda tx: [post(tx, n, address=Address("telegram", "1", str(n)), person="telegram:1") for n in range(50)]
    )
    await crew.do(post, "other", address=THERE, person="telegram:2")
    await crew.do(post, "stop", lane="urgent", person="telegram:1")
    crew.hire(work=work)
    await until(lambda: "stop" in started)
    assert started == [*range(10), "other", "stop"]


async def test_draining_ends_the_work_in_hand_and_takes_no_other(crew):
    started = []

    async def work(job, numbered):
        started.append(numbered.n)
        if numbered.n == 1:
            await asyncio.sleep(0.2)
            await crew.do(lambda tx: (post(tx, "reply", lane=jobs.OUTBOX), post(tx, "new", address=THERE)))

    worker = crew.hire(work=work)
    await crew.do(post, 1)
    await until(lambda: started)
    await worker.drain(20)
    assert started == [1, "reply"]


async def test_a_draining_worker_leaves_other_jobs_to_the_next(crew):
    await crew.hire().drain(20)
    await crew.do(post, 1, 2)
    crew.hire(work=noting(done := []))
    await crew.settle()
    assert done == [1, 2] and not crew.failures


async def test_a_job_goes_only_to_a_worker_on_its_route(crew):
    seat, served, typed = Address("terminal", "me-1"), [], []
    crew.hire(work=noting(served))
    await crew.do(lambda tx: (post(tx, 1, address=seat), post(tx, 2)))
    await until(lambda: served)
    crew.hire(routes=["slack", seat.route], work=noting(typed))
    await crew.settle()
    assert (served, typed) == ([2], [1])


async def test_a_job_that_is_due_later_holds_its_lane_until_it_is_withdrawn(crew):
    await crew.do(lambda tx: (post(tx, 1, due=time.time() + 3600), post(tx, 2), post(tx, 3, address=THERE)))
    crew.hire(work=noting(done := []))
    await until(lambda: done)
    await crew.do(lambda tx: jobs.withdraw(tx, [jobs.waiting(tx, HERE)[0].id]))
    await crew.settle()
    assert done == [3, 2]


async def test_lanes_that_a_move_joins_have_one_head(crew):
    await crew.do(lambda tx: [post(tx, n, address=THERE if n % 2 else HERE) for n in range(6)])
    await crew.do(chat_migration.move, HERE, THERE)
    assert len(await crew.do(lambda tx: list(queue.offers_in(tx, [(THERE.key, "in")])))) == 1
    crew.hire(work=noting(done := []))
    await crew.settle()
    assert done == list(range(6))


def test_a_look_for_work_on_sqlite_does_not_grow_with_what_waits(database):
    def steps_to_claim(tx):
        steps, driver = [], tx.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 10)
        post(tx, 0, lane="new")
        with closing(queue.Embedded(["telegram", "matrix"]).offers(tx)) as offers:
            offer = next(offers)
        jobs.drop(tx, jobs.claim(tx, "worker", [offer]))
        driver.set_progress_handler(None, 0)
        return len(steps)

    def fill(tx):
        for number in range(500):
            post(tx, number, lane=f"later:{number}", due=time.time() + 3600)
            post(tx, number, lane="later:0")
            post(tx, number, address=Address("slack", str(number)))
            post(tx, number, address=Address("telegram", str(number)))

    alone = database.blocking(steps_to_claim)
    database.blocking(fill)
    assert database.blocking(steps_to_claim) < 2 * alone
