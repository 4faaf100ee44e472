import asyncio
from types import SimpleNamespace

import pytest

from bot.channels.telegram.pace import pace_for


async def admitted_at_once(pace, chats):
    waits = [asyncio.create_task(pace.wait(chat)) for chat in chats]
    await asyncio.sleep(0)
    return sum(not wait.cancel() for wait in waits)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("bot.bus.pacing.time", clock)
    return clock


async def test_the_overall_limit_spans_chats():
    assert await admitted_at_once(pace_for(24), map(str, range(100))) in (7, 8)


@pytest.mark.parametrize(("limit", "chat", "expected"), [(30, "1", 40), (30, "-5", 18), (1000, "-5", 40)])
async def test_a_brisk_exchange_is_slowed_only_in_a_group(clock, limit, chat, expected):
    pace, sent = pace_for(limit), 0
    while sent < 40 and await admitted_at_once(pace, [chat]):
        sent, clock.now = sent + 1, clock.now + 0.3
    assert expected - 2 <= sent <= expected


async def test_signs_of_work_leave_room_for_replies():
    pace = pace_for(30)
    assert 0 < sum(pace.take_spare(str(chat)) for chat in range(100)) < 10
    assert await admitted_at_once(pace, "123") == 3
    assert not pace.take_spare("4")


async def test_forgetting_idle_chats_keeps_a_flood_wait():
    pace = pace_for(30)
    pace.close("1", 35)
    for chat in range(2, 3000):
        pace.take_spare(str(chat))
    assert pace.closed_for("1") == pytest.approx(35)
