"""A plan is a real file on every worker, and a person may edit any of them."""

import shutil

import pytest

from bot.conversation.cards import read_plan
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.store.database import StoreTrouble
from tests.fakes.rig import plan
from tests.fakes.waiting import until
from tests.operations.test_backup import planbot


@pytest.fixture
async def filed(workers):
    """Both have the plan. Only the first is serving."""
    a, b = workers
    card = await (await a.start()).propose()
    await (await b.start()).stop()
    return card


def edit(worker, old, new):
    file = worker.plans / "record.md"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def texts(worker):
    return {file.stem: file.read_text() for file in worker.plans.glob("*.md")}


async def revision(worker):
    return (await worker.do(ledger.get, "record")).revision


async def revise(worker, name):
    await worker.say("/plan change it", plan("record", worker.counted(name), tool="update_plan"))


async def test_a_hand_edit_is_seen_by_the_other_and_needs_a_new_approval(workers, filed):
    a, b = workers
    await b.start()
    edit(b, "/ran", "/edited")
    await until(lambda: "/edited" in texts(a)["record"])
    await b.stop()
    said = await a.tap(filed, "Run now")
    assert a.count() == a.count("edited") == 0 and "has changed" in said.text
    await a.tap(said.offering("Run now"), "Run now")
    assert (a.count(), a.count("edited"), await revision(a)) == (0, 1, 2)


@pytest.mark.parametrize("record", ["kept", "lost", "damaged"])
async def test_a_stale_copy_is_no_revision(workers, filed, record):
    a, b = workers
    await revise(a, "second")
    await a.stop()
    if record == "lost":
        (b.plans / ".planbot-mirror").unlink()
    elif record == "damaged":
        (b.plans / ".planbot-mirror").write_text("[1")
    await b.start()
    await b.tap(b.chat().offering("Run now"), "Run now")
    assert (b.count("second"), await revision(b)) == (1, 2) and texts(b) == texts(a)


async def test_a_text_that_was_read_just_before_a_revision_is_no_revision(workers, filed):
    a, b = workers
    await b.start()
    found = await read_plan(b.app.chat, "record")
    await revise(a, "second")
    with pytest.raises(Problem, match=r"plans\.changed"):
        await b.do(found.record)
    assert await revision(a) == 2


async def test_going_back_to_an_earlier_text_is_an_edit(workers, filed):
    (a, b), first = workers, texts(workers[0])["record"]
    await revise(a, "second")
    await b.start()
    (b.plans / "record.md").write_text(first)
    await until(lambda: texts(a) == {"record": first})


async def test_edits_that_cross_are_both_kept_and_the_chat_is_told(workers, filed):
    a, b = workers
    edit(b, "/ran", "/by-hand")
    await revise(a, "second")
    await b.start()
    await until(lambda: len(texts(a)) == 2 and "two workers at once" in a.chat().text)
    (kept,) = texts(a).keys() - {"record"}
    assert "/by-hand" in texts(a)[kept] and "/second" in texts(a)["record"] and kept in a.chat().text
    assert texts(a) == texts(b) and await revision(a) == 2


async def test_an_edit_outlasts_a_transaction_that_fails(workers, filed):
    a, b = workers
    await b.start()
    mirror = b.app.services.mirrors["plans"]

    def fail(tx):
        mirror.catch_up(tx)
        edit(b, "/ran", "/by-hand")
        mirror.publish(tx, "record")
        mirror.catch_up(tx)
        raise StoreTrouble("store.stuck")

    with pytest.raises(StoreTrouble):
        await b.do(fail)
    await until(lambda: "/by-hand" in texts(a)["record"])
    assert list(texts(b)) == ["record"]


async def test_edits_in_quick_succession_do_not_clash_with_each_other(workers, filed):
    a, _ = workers
    for number in range(5):
        edit(a, "/ran", f"/ran{number}")
        await a.refresh()
    assert list(texts(a)) == ["record"] and "/ran43210" in texts(a)["record"]


async def test_a_deleted_file_goes_everywhere_and_can_be_put_back_but_a_lost_folder_is_filled(workers, filed):
    (a, b), before = workers, texts(workers[0])
    shutil.rmtree(b.plans)
    await b.start()
    assert texts(b) == before
    (b.plans / "record.md").rename(b.home / "aside")
    await until(lambda: not list(a.plans.glob("*.md")))
    (b.home / "aside").rename(b.plans / "record.md")
    await until(lambda: texts(a) == before)


async def test_a_runbook_and_a_hand_written_plan_reach_the_other_and_its_shell(workers, filed):
    a, b = workers
    (a.plans / "mine.md").write_text(texts(a)["record"])
    await a.say("/runbook record book")
    await a.stop()
    assert "mine" in (await planbot(b, "plans", "list")).output
    await b.start()
    await b.tap((await b.say("/run book")).offering("Run now"), "Run now")
    assert b.count() == 1


async def test_a_restore_takes_every_workers_files_back(workers, filed):
    (a, b), first = workers, texts(workers[0])
    await planbot(a, "backup", file := a.home / "backup.zip")
    await revise(a, "second")
    await (await b.start()).stop()
    await a.stop()
    assert (await planbot(a, "restore", file, "--force")).exit_code == 0
    await b.start()
    assert texts(b) == first
