"""What one worker began, another shows, runs, stops and takes back."""

import asyncio
import re
import shutil
import subprocess

import pytest
from sqlalchemy import select

from benchmarks.chaos import RUN
from bot.store import snapshots, vault
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS, plan
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import until
from tests.operations.test_backup import planbot

SECRET = b"password = correct horse battery staple\n"


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        yield server


def write(path, content="new\n", host="web1"):
    return {"text": "Write.", "host": host, "path": str(path), "content": content}


def wait_at(gate, host="web1"):
    command = f"touch {gate}.begun; until test -e {gate}; do sleep 0.1; done"
    return {"text": "Wait.", "host": host, "command": command, "undo": "true"}


async def test_a_plan_filed_on_one_is_shown_run_stopped_and_undone_on_another(workers, server):
    (a, b), hosts, file = workers, {"web1": server.config}, server.home / "app.ini"
    file.write_bytes(SECRET)
    await a.start(hosts=hosts)
    card = await a.propose("change", write(file), wait_at(server.home / "gate"))
    await a.stop()
    shutil.rmtree(a.home)
    await b.start(hosts=hosts)
    assert "change" in (await b.say("/plans")).text
    assert "gate.begun" in str(await b.tap(card, next(label for label in card.buttons if "Show" in label)))
    b.telegram.say("/execute change")
    await until((server.home / "gate.begun").exists)
    await b.say("/stop")
    assert (file.read_text(), await b.state("change")) == ("new\n", "stopped")
    asked = await b.say("/undo change")
    await b.tap(asked.last, asked.last.buttons[0])
    assert (file.read_bytes(), await b.state("change")) == (SECRET, "undone")


async def test_a_run_whose_worker_is_killed_is_stopped_and_undone_from_its_copies(workers, server):
    (a, b), hosts, file = workers, {"web1": server.config}, server.home / "app.ini"
    file.write_bytes(old := SECRET * 10_000)
    process = await asyncio.to_thread(subprocess.Popen, [*RUN, a.configure(hosts=hosts)])
    try:
        a.replies[:] = [plan("change", write(file), wait_at(server.home / "gate"))]
        a.telegram.say("/plan change it")
        await until(lambda: any("Run now" in message.buttons for message in a.chat()), 120)
        a.telegram.tap(a.chat().offering("Run now"), "Run now")
        await until((server.home / "gate.begun").exists)
    finally:
        process.kill()
        process.wait()
    shutil.rmtree(a.home)
    await (await b.start(hosts=hosts)).settle()
    assert await b.state("change") == "interrupted"
    await b.say("/stop")
    asked = await b.say("/undo change")
    await b.tap(asked.last, asked.last.buttons[0])
    assert (file.read_bytes(), await b.state("change")) == (old, "undone")


@pytest.fixture
async def changed(workers, server):
    """The first worker has replaced a secret file, and has stopped."""
    a, file = workers[0], server.home / "app.ini"
    file.write_bytes(SECRET)
    await a.start(hosts={"web1": server.config})
    await a.tap(await a.propose("change", write(file)), "Run now")
    stored = await a.do(lambda tx: b"".join(tx.scalars(select(vault.vault.c.data))))
    assert stored and b"horse" not in stored and file.read_text() == "new\n"
    await a.stop()
    return file


async def test_the_database_alone_opens_no_copy_and_a_new_token_loses_none(workers, server, changed):
    (a, b), hosts = workers, {"web1": server.config}
    b.telegram.token = f"{b.telegram.token}new"
    settings = {"hosts": hosts, "telegram": b.telegram.config(token=b.telegram.token)}
    await b.start(**settings)
    said = await b.say("/undo change")
    assert "copy is missing" in said.text and changed.read_text() == "new\n"
    assert "can't decrypt" in (await planbot(b, "backup", b.home / "backup.zip")).output
    await (await a.start(**settings)).stop()
    await b.tap(said.last, "Retry")
    assert changed.read_bytes() == SECRET


async def test_a_backup_on_any_worker_holds_everything(workers, server, changed, bot):
    workers[1].configure()
    assert (await planbot(workers[1], "backup", file := bot.home / "backup.zip")).exit_code == 0
    bot.configure(hosts={"web1": server.config})
    assert (await planbot(bot, "restore", file)).exit_code == 0
    await (await bot.start()).say("/undo change")
    assert changed.read_bytes() == SECRET and (bot.workspace / "plans/change.md").exists()


async def test_copies_that_lie_only_in_a_folder_are_handed_in_and_expire(workers, server, changed, monkeypatch):
    (a, b), hosts = workers, {"web1": server.config}
    await (await b.start(hosts=hosts)).do(lambda tx: tx.execute(vault.vault.delete()).close())
    await (await a.start()).stop()
    await b.say("/undo change")
    assert changed.read_bytes() == SECRET
    await b.do(lambda tx: tx.execute(vault.vault.update().values(stored_at=0)).close())
    await b.app.services.snapshots.expire()
    assert await b.do(vault.names, "snapshots")
    for table in (snapshots.snapshots, snapshots.fingerprints):
        await b.do(lambda tx, table=table: tx.execute(table.delete()).close())
    await b.app.services.snapshots.expire()
    assert not await b.do(vault.names, "snapshots")


async def test_steps_with_no_host_are_never_undone_on_another_machine(workers, server):
    (a, b), hosts, remote = workers, {"web1": server.config}, server.home / "app.ini"
    local = {"text": "Mark.", "command": "touch mark", "undo": "touch undone"}
    await a.start(hosts=hosts)
    await a.tap(await a.propose("mixed", write(remote), write(a.server / "file", host=""), local), "Run now")
    await a.stop()
    await b.start(hosts=hosts)
    said = await b.say("/undo mixed")
    for _ in range(2):
        assert f"belongs to the machine {a.app.services.inventory.machine.name}" in said.text
        said = await b.tap(said.last, "Skip")
    assert (a.server / "file").exists() and not list(a.home.parent.rglob("undone"))
    assert not remote.exists() and await b.state("mixed") != "undone"


async def test_a_step_with_no_host_is_not_judged_from_another_machine(workers):
    a, b = workers
    await a.start()
    a.telegram.tap(await a.propose("slow", wait_at(gate := a.server / "gate", ""), a.counted()), "Run now")
    try:
        await until((a.server / "gate.begun").exists)
        await a.stop()
        await (await b.start()).settle()
        assert "belongs to the machine" in b.chat().text and await b.state("slow") == "interrupted"
    finally:
        gate.touch()
    await a.start()
    await b.tap(b.chat().last, "Look again")
    await b.tap(b.chat().last, "Continue")
    assert (a.count(), await b.state("slow")) == (1, "done")


async def test_an_undo_finds_its_way_to_the_machine_that_ran_the_steps(workers):
    a, b = workers
    await a.start(permissions=ALWAYS)
    for chat in (1, 2, 3):
        step = {"text": "Mark.", "command": f"touch mark{chat}", "undo": f"rm mark{chat}"}
        await a.tap(await a.propose(f"mark{chat}", step, chat=chat), "Run now")
    await a.say("write", call("write_file", path="edited", content="x"), chat=4)
    await a.stop()
    await b.start()
    assert "belongs to the machine" in (await b.say("/undo", chat=4)).text
    await a.start()
    for chat in (1, 2, 3, 4):
        await b.say("/undo", chat=chat)
    assert [file.name for file in a.workspace.iterdir()] == ["plans"]
    said = await b.tap(await b.propose("where", {"text": "Mark.", "command": "touch where"}), "Run now")
    (worker,) = [each for each in workers if (each.workspace / "where").exists()]
    assert f"run on the machine {worker.app.services.inventory.machine.name}" in said.text


async def test_edits_on_two_machines_are_each_undone_on_their_own(workers):
    (a, b), files = workers, [workers[0].server / name for name in "ab"]
    for worker, file in zip(workers, files, strict=True):
        await a.stop()
        await (await worker.start(permissions=ALWAYS)).say("write", call("write_file", path=str(file), content="x"))
    assert "belongs to the machine" in (await b.say("/undo")).text
    assert [file.exists() for file in files] == [True, False]
    await (await a.start()).say("/undo")
    assert [file.exists() for file in files] == [False, False]


async def test_workers_that_share_their_folders_are_one_machine(workers):
    a, b = workers
    await a.start()
    await b.start(workspace=str(a.workspace), state_dir=str(a.state_dir))
    await a.tap(await a.propose("edit", write("file", host="")), "Run now")
    await a.stop()
    await b.say("/undo edit")
    assert not (a.workspace / "file").exists() and [each.name for each in a.plans.glob("*.md")] == ["edit.md"]


async def test_a_host_key_is_accepted_and_removed_for_all(workers, server):
    (a, b), hosts = workers, {"web1": server.config | {"known_hosts": "none"}}
    await a.start(hosts=hosts)
    asked = (await a.say("/hosts")).last
    await a.tap(asked, asked.buttons[0])
    await a.stop()
    await b.start(hosts=hosts)
    assert "web1: reachable" in (await b.say("/hosts")).text
    (b.state_dir / "known_hosts").write_text("# none\n")
    await b.refresh()
    await b.stop()
    with (a.state_dir / "known_hosts").open("a") as file:
        file.write("# meanwhile\n")
    await a.start()
    assert "web1: reachable" not in (await a.say("/hosts")).text
    assert set((a.state_dir / "known_hosts").read_text().splitlines()) == {"# none", "# meanwhile"}


@pytest.mark.parametrize("serving", [True, False])
async def test_additions_reach_each_workers_own_config(workers, server, serving):
    a, b = workers
    b.configure()
    await a.start()
    if serving:
        await b.start()
    await a.tap((await a.say("/addperson 9")).last, "Add")
    said = await a.tap((await a.say(f"/addhost web2 {server.user}@127.0.0.1:{server.port}")).last, "Add")
    server.authorized_keys.write_text(re.search(r"ssh-ed25519 \S+ planbot", said.text)[0])
    await until(lambda: not serving or (a.app.services.inventory.names and b.app.services.inventory.names))
    await a.tap(said.last, said.last.buttons[0])
    await a.stop()
    shutil.rmtree(a.home)
    await b.restart()
    assert "web2: reachable" in (await b.say("/hosts")).text and "no plans" in (await b.say("/plans", chat=9)).text
    assert (b.state_dir / "id_ed25519").stat().st_mode & 0o777 == 0o600


async def test_a_person_whom_an_owner_has_removed_does_not_come_back(workers):
    a, b = workers
    b.configure()
    await a.start()
    await a.tap((await a.say("/addperson 9")).last, "Add")
    await a.restart(language="en")
    await a.stop()
    for worker in workers:
        assert "9" not in (await worker.start()).app.services.config.telegram.allow
        assert "not on my list" in worker.chat(9).text + (await worker.say("/plans", chat=9)).text
        await worker.stop()
