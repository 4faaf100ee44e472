import asyncio
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.tools.folding import Answer, fold
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS
from tests.fakes.sshd import Sshd

CONFIG = "".join(f"setting_{n} = {n}\n" for n in range(200)) + "password = hunter2hunter2\n"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """web1 to web4 are alike but for web3, and web5 and web6 are down."""
    folder = tmp_path_factory.mktemp("fleet")
    with Sshd(folder) as usual, Sshd(folder) as odd, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (usual.home / "app.conf").write_text(CONFIG)
        (odd.home / "app.conf").write_text(CONFIG.replace("= 70\n", "= 7000\n").replace("hunter2", "hunter3"))
        down = {"address": "127.0.0.1", "port": closed.getsockname()[1]}
        entries = [usual.config, usual.config, odd.config | {"two_person": True}, usual.config, down, down]
        hosts = {f"web{n}": entry for n, entry in enumerate(entries, 1)}
        yield {"hosts": hosts, "groups": {"web": list(hosts), "one": ["web3"]}}


async def test_the_odd_host_stands_out(bot, fleet):
    await bot.start(**fleet)
    await bot.say(
        "/plan compare them",
        call("read_file", host="web", path="app.conf"),
        call("run_command", host="WEB", command="cat app.conf"),
        call("grep", host="web3, web1,web2", path="app.conf", pattern="setting_70 "),
        call("run_command", host="web1,mail", command="true"),
    )
    read, ran, found, unknown = bot.last_results
    for text in (read, ran):
        usual, odd, down = text.split("\n== ")[1:]
        assert usual.startswith("web1, web2, web4 (3 hosts)\nsetting_0 = 0\n") and "setting_199 = 199" in usual
        assert odd.startswith("web3\n") and "-setting_70 = 70\n+setting_70 = 7000" in odd and len(odd) < 300
        assert "+password = [masked:" in odd and "hunter" not in text
        assert down.startswith("web5, web6 (2 hosts): failed") and "Can't connect" in down
    assert found.index("web1, web2 (2 hosts)") < found.index("== web3") < found.index("= 7000")
    assert "There is no host mail" in unknown


async def test_long_equal_output_folds_and_says_that_only_a_part_was_compared(bot, fleet):
    await bot.start(**fleet)
    await bot.say("/plan look", call("run_command", host="web1,web3", command="seq 20000"))
    (text,) = bot.last_results
    assert "Different answers: 1" in text and "Only the part shown" in text and len(text) <= 12_000


async def test_no_more_than_parallel_hosts_are_asked_at_once(bot, fleet, monkeypatch):
    busy, seen, run = set(), [], ReadOnlyShell.run

    async def counted(shell, host, *arguments, **named):
        busy.add(host)
        seen.append(len(busy))
        await asyncio.sleep(0)
        try:
            return await run(shell, host, *arguments, **named)
        finally:
            busy.remove(host)

    monkeypatch.setattr(ReadOnlyShell, "run", counted)
    await bot.start(**fleet, limits={"parallel_hosts": 2})
    await bot.say("look", call("run_command", host="web", command="uname"))
    assert (len(seen), max(seen)) == (6, 2)


async def test_nothing_changes_a_group_without_a_plan(bot, fleet):
    await bot.start(**fleet, permissions=ALWAYS)
    made = bot.server / "made"
    await bot.say(
        "change them",
        *(call("run_command", host=host, command=f"touch {made}") for host in ("web", "one", "web3,", "web1,local")),
        call("start_command", host="one", command="true"),
        call("write_file", host="one", path=str(made), content="x"),
    )
    assert not made.exists()
    assert ["make a plan" in text for text in bot.last_results] == [True] * 6
    await bot.say("/plan change them", call("run_command", host="web1,web3", command=f"touch {made}"))
    assert not made.exists() and "(2 hosts)" in bot.last_results[-1]


async def test_the_prompt_stays_short_for_a_fleet(bot):
    async def prompt(**settings):
        await bot.restart(language="en", **settings)
        await bot.say("hello")
        return bot.model.requests[-1]

    names = [f"{'web' if n < 300 else 'node-' + chr(97 + n % 26)}{n}" for n in range(500)]
    groups = {"web": names[:300]} | {f"of-{name}": [name] for name in names[300:]}
    bare, fleet = await prompt(), await prompt(hosts={name: {} for name in names}, groups=groups)
    assert "web0–web299, node-o300" in fleet.system and "web, of-node-o300" in fleet.system
    assert len(fleet.system) - len(bare.system) <= 250
    assert json.dumps(fleet.body["tools"]) == json.dumps(bare.body["tools"])


def test_500_different_answers_leave_room_for_the_hosts_that_gave_none():
    answers = {f"web{n}": Answer(f"{n} is up\n" * 900) for n in range(1, 500)}
    text = fold(answers | {"db1": Answer("Can't connect.", True, ("down",))}, 12_000)
    assert len(text) <= 12_000 and "== db1: failed\nCan't connect." in text
    assert text.endswith("–web499. Ask fewer hosts.]")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 4000)), min_size=1, max_size=60), st.integers(1000, 9000))
def test_the_result_always_fits_its_room(kinds, room):
    answers = {f"h{n}": Answer(f"{kind}\n" * size, trouble=("x",) * (not kind)) for n, (kind, size) in enumerate(kinds)}
    assert len(fold(answers, room)) <= room


async def test_a_command_can_name_each_host_of_a_group(bot, fleet):
    await bot.start(**fleet)
    await bot.say("/ask who are they", call("run_command", host="web1,web3", command="echo I am {{host:name}}"))
    assert "I am web1" in bot.last_results[0] and "I am web3" in bot.last_results[0]
