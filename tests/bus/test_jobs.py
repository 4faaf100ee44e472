import asyncio
import time
from collections import defaultdict
from contextlib import closing

import pytest

from bot.bus import jobs, presence
from bot.bus import worker as worker_module
from bot.bus.jobs import LostClaim
from bot.bus.presence import Presence
from bot.domain.chat import Address
from tests.bus.conftest import Numbered
from tests.fakes.waiting import until

HERE, THERE = Address("telegram", "1"), Address("telegram", "2")


def post(tx, *numbers, address=HERE, lane="in", due=0, **more):
    for number in numbers:
        jobs.post(tx, address, lane, Numbered(number), due=due, **more)


def noting(done):
    async def work(job, numbered):
        done.append(numbered.n)

    return work


def take(tx, holder):
    holder.beat(tx)
    return jobs.claim(tx, holder.id, ["telegram"], (), 10)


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
    monkeypatch.setattr(presence, "SILENT_SECONDS", 1)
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
    monkeypatch.setattr("bot.bus.worker.CROWD", 10)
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
    await until(lambda: started, 5)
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


@pytest.mark.parametrize("either_database", ["postgres"], indirect=True)
async def test_other_workers_are_woken_and_outlast_a_restart_of_postgres(crew, postgres, monkeypatch):
    monkeypatch.setattr(worker_module, "POLL_SECONDS", 600)
    done = []
    crew.hire(work=noting(done))
    await asyncio.to_thread(lambda: (postgres.stop(), postgres.start()))
    for _ in range(3):
        before = len(done)
        async with asyncio.timeout(20):
            while len(done) == before:  # a notice sent before it listens again is lost
                await crew.do(post, 1)
                await asyncio.sleep(0.1)
    assert not crew.failures
