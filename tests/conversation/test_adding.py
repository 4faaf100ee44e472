"""An owner adds a server or a person from the chat."""

import re
import time

import pytest

from bot.app import App
from bot.approvals import stops
from bot.config.load import load_config
from bot.domain.chat import Address, Sender
from bot.store import audit, config_file
from bot.store.database import StoreTrouble
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import free_port, until

NEWCOMER = Sender("telegram", "9")


def saved(bot):
    return load_config(bot.home / "config.yaml")


def is_out(bot):
    return "9" not in saved(bot).telegram.allow and not bot.app.chat.people.admit(NEWCOMER)


async def add(bot, command):
    return await bot.tap((await bot.say(command)).last, "Add")


async def events(bot, name):
    return [entry for entry in await bot.do(audit.entries) if entry["event"] == name]


async def test_a_server_is_added_reached_and_kept(bot, tmp_path):
    await bot.start()
    with Sshd(tmp_path / "sshd") as server:
        said = await add(bot, f"/addhost web2 {server.user}@127.0.0.1:{server.port}")
        server.authorized_keys.write_text(re.search(r"ssh-ed25519 \S+ planbot", said.text)[0])
        await bot.tap(said.last, said.last.buttons[0])
        assert "web2: reachable" in (await bot.say("/hosts WEB2")).text
        key = saved(bot).hosts["web2"].key_file
        for host in ({}, {"host": "web2"}):
            await bot.say("show the key", call("read_file", path=str(key), **host))
            assert "out of reach" in str(bot.last_results[-1])
        await bot.restart()
        assert "web2: reachable" in (await bot.say("/hosts")).text
    assert key.stat().st_mode & 0o777 == 0o600
    assert [(each["person"], each["host"]) for each in await events(bot, "host_added")] == [("telegram:1", "web2")]


async def test_the_files_that_ssh_config_gives_a_new_server_are_protected(bot, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text(f"IdentityFile {tmp_path}/other_key\n")
    (tmp_path / "other_key").touch()
    await bot.start()
    assert tmp_path / "other_key" not in bot.app.services.inventory.protected
    await add(bot, f"/addhost web2 127.0.0.1:{free_port()}")
    assert tmp_path / "other_key" in bot.app.services.inventory.protected


async def test_a_person_is_admitted_at_once_and_after_a_restart(bot):
    await bot.start()
    assert "not on my list" in (await bot.say("/status", chat=9)).text
    question = (await bot.say("/addperson 9 Jana")).last
    assert "Jana (9) on Telegram as user" in question.text and is_out(bot)
    await bot.tap(question, "Add")
    assert "no plans" in (await bot.say("/plans", chat=9)).text
    assert "no longer open" in (await bot.tap(question, "Add")).text
    await bot.restart()
    assert "Only an owner" in (await bot.say("/addperson 10", chat=9)).text
    assert [each["details"]["account"] for each in await events(bot, "person_added")] == ["9"]


async def test_a_first_approver_is_warned_about_and_the_owner_still_approves(bot):
    await bot.start()
    question = (await bot.say("/addperson 2 APPROVER")).last
    assert "only approvers can" in question.text
    await bot.tap(question, "Add")
    assert saved(bot).telegram.approvers == ("1", "2")
    card = await bot.propose(chat=3)
    assert "an approver's yes" in (await bot.tap(card, "Run now")).text and bot.count() == 0
    await bot.tap(card, "Run now", user=2)
    assert bot.count() == 1


async def test_only_an_owner_asks_and_only_an_owner_confirms(bot):
    await bot.start()
    for command in ("/addperson 9", "/addhost web2 web2.invalid"):
        assert "Only an owner" in (await bot.say(command, chat=2)).text
    question = (await bot.say("/addperson 9")).last
    assert "Only an owner" in (await bot.tap(question, "Add", user=2)).text
    assert "Nothing was added" in (await bot.tap(question, "Cancel")).text
    assert is_out(bot)


@pytest.mark.parametrize("command", ["/addperson 9", "/addhost web2 web2.invalid"])
async def test_a_forwarded_or_late_command_asks_nothing(bot, command):
    await bot.start()
    forwarded = {"forward_origin": {"type": "hidden_user", "sender_user_name": "x", "date": int(time.time())}}
    for how in (forwarded, {"date": int(time.time()) - 16 * 60}):
        assert not (await bot.say(command, **how)).last.buttons


async def test_a_stop_covers_the_tap(bot):
    await bot.start()
    question = (await bot.say("/addperson 9")).last
    await bot.do(stops.note, Address("telegram", "1"), "", time.time() + 60, time.time())
    assert "A stop came" in (await bot.tap(question, "Add")).text and is_out(bot)


async def test_a_tap_gives_no_more_than_its_question_said(bot):
    await bot.start()
    question = (await bot.say("/addperson 9")).last
    bot.configure(telegram=bot.telegram.config(owners=[1, 9]))
    assert "changed since I asked" in (await bot.tap(question, "Add")).text and is_out(bot)


async def test_no_model_or_tool_adds_anybody(bot):
    await bot.start(permissions=ALWAYS)
    await bot.say("/act")
    file = bot.home / "config.yaml"
    old, edit = file.read_text(), call("edit_file", path=str(file), old="[1, 2", new="[9, 1, 2")
    said = await bot.say("let 9 in", edit, call("addperson", id="9"), "/addperson 9")
    assert not any(message.buttons for message in said)
    asked = await bot.say("ask me", call("ask_user", question="Which?", choices=["/addperson 9", "No"]))
    assert not any(message.buttons for message in await bot.tap(asked.last, "/addperson 9"))
    await bot.say("/addperson 9")
    await bot.say("yes")
    assert file.read_text() == old and is_out(bot)


async def test_bad_input_and_duplicates_are_explained(bot):
    await bot.start(hosts={"web1": {}}, groups={"web": ["web1"]}, people={"ops": {"telegram": 1}})
    old = (bot.home / "config.yaml").read_text()
    for command, answer in {
        "/addhost web2": "Give a name and a login",
        "/addhost WEB1 a@b": "is taken",
        "/addhost web a@b": "is taken",
        "/addhost Localhost a@b": "is taken",
        "/addhost ${HOME} a@b": "can't be a name",
        "/addhost web2 ${HOME}@b": "not a login",
        "/addhost web2 a@b,sudo:false}": "not a login",
        "/addhost web2 a@b:65536": "not a login",
        "/addhost web2 a@192.0.2.256": "not a login",
        "/addperson": "Give the id",
        "/addperson *": "not an id",
        "/addperson @jana": "not an id",
        "/addperson U123": "Slack is not connected",
        "/addperson 2": "already",
        "/addperson 2 twin approver": "can't rename",
        "/addperson 9 OPS": "is taken",
        "/addperson 9 telegram:1": "can't be a name",
    }.items():
        assert answer in (await bot.say(command)).text, command
    assert (bot.home / "config.yaml").read_text() == old


async def test_a_read_only_or_broken_config_loses_nothing(bot):
    await bot.start()
    question, old = (await bot.say("/addperson 9")).last, (file := bot.home / "config.yaml").read_text()
    file.chmod(0o400)
    assert "can't write" in (await bot.tap(question, "Add")).text
    assert file.read_text() == old and not await events(bot, "person_added")
    file.chmod(0o600)
    file.write_text("lang: [")
    assert "has an error" in (await bot.tap(question, "Add")).text
    file.write_text(old)
    assert "is added" in (await bot.tap(question, "Add")).text


async def test_a_failure_just_after_the_write_still_ends_on_record(bot, monkeypatch):
    def save_and_fail(file, text):
        monkeypatch.undo()
        config_file.save(file, text)
        raise StoreTrouble("store.stuck")

    await bot.start()
    monkeypatch.setattr(config_file, "save", save_and_fail)
    assert "is added" in (await add(bot, "/addperson 9")).text
    assert saved(bot).telegram.allow.count("9") == len(await events(bot, "person_added")) == 1


async def test_another_worker_follows_and_two_open_questions_both_count(bot):
    await bot.start()
    other = App(saved(bot), [])
    async with other.running():
        asked = [await bot.say(text) for text in ("/addperson 9", f"/addhost web2 127.0.0.1:{free_port()}")]
        for said in asked:
            await bot.tap(said.last, "Add")
        await until(lambda: other.chat.people.admit(NEWCOMER) and other.services.inventory.names == ("web2",))
