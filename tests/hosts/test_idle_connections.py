"""Connections close when nothing uses them. Here any pause counts as idle, so the closing overlaps with all use."""

import asyncio
import hashlib
import threading

import pytest

from bot.hosts.files.disk import CHUNK, Content
from bot.hosts.ssh import pool
from bot.hosts.ssh.login import Login
from bot.runs import detached
from bot.runs.rollback import scope, timer
from tests.fakes.waiting import until


@pytest.fixture(autouse=True)
def soon_idle(monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.001)


async def idle():
    """Timers fire in order, so every check for idleness that was due has been made."""
    for _ in range(3):
        await asyncio.sleep(pool.IDLE_SECONDS)


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_an_idle_host_keeps_no_connection_and_no_thread(site):
    before = set(threading.enumerate())
    assert (await site.host.run("true", seconds=30, own=True)).ok and await site.host.stat(".")
    await until(lambda: all(each.name.startswith("asyncio") for each in set(threading.enumerate()) - before))


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_work_that_meets_a_connection_in_mid_closing_takes_a_new_one(site, monkeypatch):
    (site.folder / "old").touch()
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.05)
    close, closing, tested = Login.close, threading.Event(), threading.Event()

    def slowly(login):
        closing.set()
        tested.wait()
        close(login)

    async def kept_shell():
        return (await site.host.run("echo $$", seconds=30, own=True)).stdout

    monkeypatch.setattr(Login, "close", slowly)
    try:
        site.host.hold("test")
        place, shell = await site.host.find(f"{site.folder}/old"), await kept_shell()
        first = site.host._pool.latest
        site.host.release("test")
        await until(closing.is_set)
        await site.host.delete(place)
        assert site.host._pool.latest is not first and await kept_shell() != shell
    finally:
        tested.set()


async def test_a_silent_command_keeps_its_connection_and_the_jump_host_under_it(fleet_of, plain_server, tmp_path):
    inventory = fleet_of({"gate": plain_server.config, "web1": {**plain_server.config, "jump": "gate"}})
    output, wait = bytearray(), f"echo began; until test -e {tmp_path}/go; do sleep 0.02; done"
    running = asyncio.create_task(inventory.get("web1").run(wait, seconds=60, sink=output.extend))
    await until(lambda: output)
    await (gate := inventory.get("gate")).stat(".")
    await until(lambda: not gate._pool.latest.alive)
    (tmp_path / "go").touch()
    assert (await running).ok


@pytest.mark.parametrize("site", ["ssh", "files_only"], indirect=True)
async def test_a_transfer_keeps_its_connection_while_its_source_is_slow(site):
    async def chunks():
        for _ in range(2):
            await idle()
            yield bytes(CHUNK)

    whole = bytes(2 * CHUNK)
    await site.host.write(f"{site.folder}/copy", Content(len(whole), hashlib.sha256(whole).hexdigest(), chunks))
    assert (site.folder / "copy").read_bytes() == whole


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_a_rollback_timer_keeps_the_connection_until_its_verdict(site):
    folder = await detached.make_folder(site.host, str(site.folder), "")
    way_back = scope.Rescue((1,), (), (), (("true", True),))
    await timer.start(site.host, f"{folder}/timer", f"{folder}/1", way_back, {}, 60, sudo=False)
    await idle()
    kept = site.host._pool.latest.alive
    assert not (await timer.disarm(site.host, f"{folder}/timer")).fired and kept
    await until(lambda: not site.host._pool.latest.alive)
