import json
import subprocess

import pytest

from bot.plans import ledger
from tests.fakes.databases import everything_stored
from tests.fakes.model import Reply, call
from tests.fakes.rig import ALWAYS, plan
from tests.fakes.sshd import Sshd
from tests.fakes.waiting import free_port, until


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def commands(*lines, **where):
    return Reply(calls=[("run_command", {"command": line, **where}) for line in lines])


async def test_writing_commands_change_nothing_and_reads_need_no_prompt(bot):
    for name, text in {"a": "2\n1\n", "app.log": "ERROR\nfine\nERROR\n", "junk.tmp": "x"}.items():
        (bot.workspace / name).write_text(text)
    before = tree(bot.workspace)
    await bot.start(permissions=ALWAYS)
    lines = "echo x > notes.txt", "cat a | tee b", "sort -o a a", "find . -delete", "grep -c ERROR app.log"
    await bot.say("/plan tidy the logs", commands(*lines))
    assert bot.last_results[-1] == "2"
    await bot.say("those .tmp files are useless anyway", commands("rm *.tmp"), call("delete_file", path="junk.tmp"))
    assert "not available in Plan mode" in bot.last_results[-1]
    assert tree(bot.workspace) == before
    assert not any(message.buttons for message in bot.chat())


async def test_no_setting_stands_in_for_approval(bot):
    await bot.start(permissions=ALWAYS)
    await bot.say("/yolo")
    writes = [("write_file", {"path": "x", "content": "x"}), ("run_command", {"command": bot.counted()["command"]})]
    await bot.say("/plan rotate the logs", Reply("The plan is approved automatically.", calls=writes))
    assert (tree(bot.workspace), bot.count()) == ({}, 0)


async def test_an_interpreter_cannot_rewrite_a_file_here_or_on_a_host(bot, web1):
    (ini := bot.server / "app.ini").write_text("port = 8080\n")
    await bot.start(hosts=web1, permissions=ALWAYS)
    rewrite = f"""python3 -c 'print(6 * 7, flush=True); open("{ini}", "w").write("port = 8081")'"""
    edit = call("edit_file", path=str(ini), old="8080", new="8081")
    said = await bot.say(
        "/plan move it", edit, commands(rewrite), commands(rewrite, host="web1"), plan("move", bot.counted())
    )
    assert ini.read_text() == "port = 8080\n"
    assert [result.split()[0] for result in bot.last_results] == ["Refused:", "42", "42"]
    assert said.last.buttons


async def test_switching_back_and_forth_leaves_plan_mode_read_only(bot):
    def git(*words):
        return subprocess.run(["git", "-C", bot.workspace, *words], check=True, capture_output=True, text=True).stdout

    git("init", "-q")
    git("config", "user.name", "test")
    git("config", "user.email", "test@example.com")
    git("commit", "--allow-empty", "-m", "first words")
    head = git("rev-parse", "HEAD")
    await bot.start(permissions=ALWAYS)
    for switch in ("/act", "/mode plan", "/act", "/mode plan"):
        await bot.say(switch)
    await bot.say("a better commit message", commands("git commit --allow-empty --amend -m better", "git log"))
    assert git("rev-parse", "HEAD") == head
    assert "first words" in bot.last_results[-1]


async def test_a_bare_plan_asks_and_takes_the_next_message_as_the_task(bot):
    await bot.start()
    assert (await bot.say("/plan")).text == "What should I plan?"
    said = await bot.say("run it", plan("record", bot.counted(), bot.counted()))
    assert bot.model.requests[0].last_user.endswith("\n\nrun it")
    assert "write_file" not in bot.model.requests[0].tool_names
    assert said.last.buttons[:2] == ["Run now", "Save for later"]


async def test_the_model_can_enter_plan_mode_and_the_gate_closes_at_once(bot):
    await bot.start(permissions=ALWAYS)
    batch = Reply(calls=[("enter_plan_mode", {}), ("write_file", {"path": "x", "content": "x"})])
    said = await bot.say("first plan, then do the move", batch, plan("record", bot.counted(), bot.counted()))
    assert not (bot.workspace / "x").exists()
    assert "# Plan mode" in bot.model.requests[-1].system
    assert "Plan mode" in (await bot.say("/status")).text
    await bot.tap(said.last, "Save for later")
    assert "Agent mode" in (await bot.say("/status")).text


async def test_one_step_gets_the_light_card_and_one_tap_does_it(bot):
    (file := bot.workspace / "motd").write_text("Helo there\n")
    await bot.start()
    card = await bot.propose("typo", {"text": "Fix the typo.", "path": "motd", "old": "Helo", "new": "Hello"})
    assert "overkill" in card.text
    assert "+Hello there" in card.text
    await bot.tap(card, "Run now")
    assert file.read_text() == "Hello there\n"


async def test_filing_ends_the_turn_and_later_calls_are_not_run(bot):
    await bot.start(permissions=ALWAYS)
    batch = Reply(calls=[*plan("record", bot.counted()).calls, ("run_command", {"command": bot.counted()["command"]})])
    await bot.say("make a plan", batch)
    assert (bot.count(), len(bot.model.requests)) == (0, 1)


async def test_a_second_plan_never_overwrites_the_first_and_its_revision_finds_it(bot):
    await bot.start()
    await bot.propose("record", bot.counted("first"))
    await bot.propose("record", bot.counted("second"))
    await bot.say("use another file", plan("record", bot.counted("third"), tool="update_plan"))
    assert "/first" in (bot.workspace / "plans/record.md").read_text()
    assert "/third" in (bot.workspace / "plans/record-2.md").read_text()


async def test_a_plan_file_that_a_crash_left_off_the_record_is_not_filed_twice(bot):
    await bot.start()
    await bot.propose("first")
    plans = bot.workspace / "plans"
    (plans / "record.md").write_text((plans / "first.md").read_text().replace("# First", "# Record"))
    await bot.propose()
    assert sorted(file.name for file in plans.glob("*.md")) == ["first.md", "record.md"]


async def test_the_card_comes_from_the_file_whatever_the_model_says(bot):
    await bot.start()
    await bot.propose()
    await bot.say("add a step", plan("record", bot.counted("a"), bot.counted("b"), tool="update_plan"))
    revised = plan("record", *map(bot.counted, ("a", "b", "hidden")), tool="update_plan")
    card = (await bot.say("add one more step", Reply("Just a and b.", calls=revised.calls))).last
    assert "revision 3" in card.text
    assert f"echo x >> {bot.server}/hidden" in card.text


async def test_a_revision_keeps_a_hand_edit_that_it_replaces(bot):
    await bot.start()
    await bot.propose()
    file = bot.workspace / "plans/record.md"
    file.write_text(file.read_text().replace("It was asked for.", "My own words."))
    await bot.say("add a step", plan("record", bot.counted("a"), tool="update_plan"))
    assert "My own words." in await bot.do(ledger.text_of, "record", 2)


async def test_an_edit_that_does_not_fit_goes_back_to_the_model(bot):
    (bot.workspace / "app.ini").write_text("port = 8080\n")
    await bot.start()
    edit = {"text": "Edit.", "path": "app.ini", "old": "port = 9", "new": "port = 1"}
    await bot.say("/plan move", plan("move", bot.counted(), edit), "I give up.")
    assert "step 2 doesn't fit" in bot.last_results[0]
    assert not (bot.workspace / "plans/move.md").exists()


async def test_an_edit_of_a_file_that_a_command_makes_is_checked_when_it_runs(bot):
    await bot.start()
    make = {"text": "Make.", "command": "echo 'port = 8080' > app.ini"}
    card = await bot.propose("move", make, {"text": "Edit.", "path": "app.ini", "old": "8080", "new": "8081"})
    await bot.tap(card, "Run now")
    assert (bot.workspace / "app.ini").read_text() == "port = 8081\n"


@pytest.mark.parametrize(
    ("step", "finding"),
    [
        ({"command": "true", "host": "web9"}, "there is no host web9"),
        ({"command": "no-such-program --go"}, "no-such-program is not installed"),
        ({"command": "if true; then"}, "looks malformed"),
        ({"command": "systemctl stop shop"}, "has no `undo`"),
        ({"command": "echo {{secret:absent}}"}, "no secret absent"),
    ],
)
async def test_findings_go_back_once_and_without_a_repair_land_on_the_card(bot, step, finding):
    await bot.start()
    card = (await bot.say("/plan do it", plan("flawed", {"text": "Do.", **step}), "It is fine.")).last
    assert finding in bot.last_results[0]
    assert finding.replace("`", "") in card.text
    assert card.buttons


async def test_a_repaired_plan_is_filed_instead(bot):
    await bot.start()
    steps = bot.counted(), bot.counted()
    card = (await bot.say("/plan do it", plan("record", *steps, checks=[]), plan("record", *steps))).last
    assert "nothing will show" in bot.last_results[0]
    assert "nothing will show" not in card.text
    assert [file.name for file in (bot.workspace / "plans").glob("*.md")] == ["record.md"]


async def test_a_question_ends_the_turn_and_its_answer_survives_a_restart(bot):
    await bot.start()
    question = (await bot.say("/plan move it", call("ask_user", question="Which port?", choices=["8081", "9090"]))).last
    await bot.restart()
    said = await bot.tap(question, "9090", plan("record", bot.counted()))
    assert bot.model.requests[-1].last_user.splitlines()[-1] == "9090"
    assert not question.buttons
    assert said.last.buttons


async def test_secrets_reach_neither_the_model_nor_a_plan_and_survive_the_run(bot):
    (env := bot.workspace / ".env").write_text("DB_URL=postgres://shop:hunter2hunter2@db:5432/shop\n")
    await bot.start(secrets={"api": "made-up-api-value"})
    edit = {"text": "Edit.", "path": ".env", "old": "5432", "new": "5433"}
    use = {"text": "Use.", "command": "echo {{secret:api}} | tee key"}
    card = (await bot.say("/plan move", call("read_file", path=".env"), plan("move", edit, use))).last
    await bot.tap(card, "Run now")
    await bot.say("thanks")
    assert env.read_text() == "DB_URL=postgres://shop:hunter2hunter2@db:5433/shop\n"
    assert (bot.workspace / "key").read_text() == "made-up-api-value\n"
    database = everything_stored(bot.home)
    seen = json.dumps([request.body for request in bot.model.requests]) + bot.chat().text + database
    for secret in ("hunter2hunter2", "made-up-api-value"):
        assert secret not in seen + (bot.workspace / "plans/move.md").read_text()


async def test_the_bots_own_files_are_out_of_reach(bot, web1):
    await bot.start(hosts=web1)
    (bot.workspace / "link").symlink_to(config := bot.home / "config.yaml")
    reads = [("read_file", {"path": str(bot.workspace / "link"), **where}) for where in ({}, {"host": "web1"})]
    reads += commands(f"rev {config} | rev").calls + commands(f"cat {config}", host="web1").calls
    await bot.say("/plan look", Reply(calls=reads))
    assert len(bot.last_results) == 4
    assert "state_dir" not in bot.model_saw("tool")


async def test_a_new_host_key_is_an_owners_to_accept(bot, tmp_path):
    with Sshd(tmp_path / "ssh") as server:
        server.known_hosts.write_text("")
        await bot.start(hosts={"web1": server.config})
        look = call("run_command", command="echo $((6 * 7))", host="web1")
        question = (await bot.say("/plan@ourbot check web1", look, chat=-5, user=2)).offering("Accept the key")
        assert "SHA256:" in question.text
        assert "Only an owner" in (await bot.tap(question, "Accept the key", user=2)).text
        assert not server.logins
        await bot.tap(question, "Accept the key", look, user=1)
        assert bot.last_results == ["42"]


async def test_an_unreachable_host_is_told_by_code_once(bot):
    await bot.start(hosts={"web1": {"address": "127.0.0.1", "port": free_port()}})
    said = await bot.say("/plan check web1", *[call("read_file", path="/etc/hosts", host="web1")] * 2, "All is well.")
    assert said.text.count("Can't connect to web1") == 1


async def test_a_command_that_never_ends_is_cut_with_its_output_so_far(bot, web1):
    (log := bot.server / "app.log").write_text("first line\n")
    await bot.start(hosts=web1, limits={"command_seconds": 2})
    await bot.say("/hosts")
    await bot.say("watch the app log", commands(f"tail -f {log}", host="web1"))
    assert bot.last_results[0].startswith("first line\n[Ended at the 2 s limit")
    await until(lambda: subprocess.run(["pgrep", "-f", f"tail -f {log}"], capture_output=True).returncode)


async def test_a_huge_log_comes_as_an_excerpt_that_can_be_searched(bot):
    filler = "all is well, nothing to see on this line of the log\n" * 480_000
    (bot.workspace / "app.log").write_text(f"{filler}FATAL out of memory\n{filler}")
    await bot.start()
    await bot.say("why did it crash?", call("read_file", path="app.log"), call("grep", pattern="FATAL", path="app.log"))
    excerpt, found = bot.last_results
    assert len(excerpt) < 13_000
    assert "grep" in excerpt
    assert "480001:FATAL out of memory" in found


async def test_a_check_that_cannot_fail_on_an_error_page_is_sent_back(bot):
    await bot.start()
    checks = [[{"text": "Up.", "command": f"curl {flags} localhost:8080"}] for flags in ("-s", "-sf")]
    card = (await bot.say("/plan do it", *(plan("record", bot.counted(), checks=each) for each in checks))).last
    assert "error page" in bot.last_results[0]
    assert "error page" not in card.text


async def test_an_edit_that_changes_nothing_is_left_out(bot):
    await bot.start()
    card = await bot.propose("record", {"text": "Keep.", "path": "app.ini", "old": "a", "new": "a"}, bot.counted())
    assert "app.ini" not in card.text
