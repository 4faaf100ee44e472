import socket
import threading

import pytest

from bot.hosts.inventory import inventory
from bot.hosts.sandbox import visits
from bot.hosts.ssh.pool import Pool
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import until


@pytest.fixture
def closed():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield {"address": "127.0.0.1", "port": port.getsockname()[1]}


async def test_a_fleet_is_told_in_a_few_lines_with_troubles_first(bot, web1, closed):
    await bot.start(hosts={**web1, **{f"db{n}": closed for n in range(40)}})
    said = await bot.say("/hosts")
    assert "Reachable: 2 of 42" in said.text and len(said.text) < 600
    assert said.text.index("db0–db39: Can't connect") < said.text.index("web1: reachable")
    assert "Can't connect to db39" in str([message.file for message in said])
    assert (await bot.say("/hosts DB3?")).text.count("0 of 10") == 1
    assert "There is no host" in (await bot.say("/hosts mail")).text


async def test_groups_are_listed_and_can_be_asked_about(bot, web1, closed):
    groups = {"db": [f"db{n}" for n in range(50)], "shop": ["web1", "db3"]} | {f"g{n}": ["db"] for n in range(30)}
    await bot.start(hosts={**web1, **dict.fromkeys(groups["db"], closed)}, groups=groups)
    said = await bot.say("/hosts")
    assert "Groups (32):" in said.text and "shop: web1, db3" in said.text and len(said.text) < 700
    assert "g29" not in said.text and "g29**: db0–db49" in str([message.file for message in said])
    text = (await bot.say("/hosts Shop")).text
    assert "web1: reachable" in text and "db3: Can't connect" in text and "db4" not in text
    assert "The hosts are: web1, db0–db49; db, shop, g0–g29." in (await bot.say("/hosts db1,mail")).text


async def test_a_fleet_is_visited_a_few_at_a_time_and_leaves_no_threads(bot, closed, monkeypatch):
    names, at_once, busy, log_in = [f"crowd{n}" for n in range(40)], [], set(), Pool.log_in

    def counted(pool):
        busy.add(pool.name)
        at_once.append(len(busy))
        threading.Event().wait(0.02)
        busy.remove(pool.name)
        return log_in(pool)

    monkeypatch.setattr(Pool, "log_in", counted)
    monkeypatch.setattr(visits, "PATIENCE", 60)
    await bot.start(hosts=dict.fromkeys(names, closed))
    await bot.say("/hosts")
    assert len(at_once) == 40 and max(at_once) <= visits.AT_ONCE
    await until(lambda: not any(thread.name.startswith("ssh-crowd") for thread in threading.enumerate()))


async def test_no_route_is_worked_out_on_the_event_loop(bot, closed, monkeypatch):
    threads, route_to = set(), inventory.route_to
    monkeypatch.setattr(inventory, "route_to", lambda *given: threads.add(threading.get_ident()) or route_to(*given))
    await bot.start(hosts={"db": closed})
    await bot.say("/hosts")
    assert (await bot.app.services.shell.run("", "true", seconds=30)).ok
    assert threads and threading.get_ident() not in threads


async def test_a_host_that_went_down_is_no_longer_called_reachable(bot, tmp_path):
    with Sshd(tmp_path) as server:
        await bot.start(hosts={"web1": server.config, "files": {**server.config, "files_only": True}})
        assert (await bot.say("/hosts")).text.count("reachable") == 3
    assert (await bot.say("/hosts")).text.count("Can't connect") == 2


async def test_only_a_few_unknown_keys_are_asked_about_at_once(bot, tmp_path):
    with Sshd(tmp_path) as server:
        server.known_hosts.write_text("")
        await bot.start(hosts={f"web{n}": server.config for n in range(12)})
        assert sum(bool(message.buttons) for message in await bot.say("/hosts")) == visits.FEW
