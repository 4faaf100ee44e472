import asyncio
import json
import os
import pty
import signal

from tests.fakes.model import Reply, call
from tests.fakes.waiting import until


def touching(request):
    if "touch" in request.last_user and not request.tool_results:
        return call("run_command", command="touch made")
    return Reply(f"heard {request.last_user[-5:]} \x1b]0;title\x07", delay=0.05)


async def test_piped_lines_are_taken_in_turn_and_the_conversation_outlives_the_process(planbot, model):
    model.script = touching
    planbot.configure(model=model.config())
    ended = await planbot("chat", typed="\ufefffirst\r\n\r\ntouch\n1")
    assert ended.code == 0
    assert "heard first \\x1b]0;title\\x07" in ended.out
    assert "[1] Allow  [2]" in ended.out
    assert (planbot.workspace / "made").exists()
    await planbot(typed="again\n")
    assert "first" in model.requests[-1].texts("user")[0]


async def test_json_lines_go_both_ways_and_a_bad_one_blocks_nothing(planbot, model):
    model.script = touching
    planbot.configure(model=model.config())
    process = await planbot.start("chat", "--json")

    async def exchange(line):
        process.stdin.write(line.encode() + b"\n")
        events = []
        while (event := json.loads(await process.stdout.readline()))["type"] != "idle":
            events.append(event)
        return events

    assert [event["type"] for event in await exchange("[1")] == ["error"]
    question = (await exchange('{"text": "touch"}'))[-1]
    assert {"type": "closed", "id": question["id"]} in await exchange(
        json.dumps({"tap": question["buttons"][0]["data"]})
    )
    assert (planbot.workspace / "made").exists()
    assert (await planbot.finish(process)).code == 0


async def test_without_a_config_or_a_model_it_says_what_to_do_in_the_shells_language(planbot):
    planbot.environment["LC_ALL"] = "cs_CZ.UTF-8"
    ended = await planbot(typed="/act\n")
    assert ended.code == 0
    assert "Nenašel jsem žádný model" in ended.out
    assert "režim" in ended.out.lower()


async def test_ctrl_c_stops_a_piped_turn_and_takes_no_more_lines(planbot, model):
    model.script = lambda request: Reply("late", delay=100)
    planbot.configure(model=model.config())
    process = await planbot.start()
    process.stdin.write(b"one\ntwo\n")
    await until(lambda: model.requests)
    process.send_signal(signal.SIGINT)
    ended = await planbot.finish(process)
    assert (ended.code, len(model.requests)) == (130, 1)
    assert "Stopped" in ended.out


async def test_keys_work_in_a_real_terminal(planbot, model):
    model.script = lambda request: Reply("late", delay=100) if "slow" in request.last_user else "**bold** \x1b]0;x\x07"
    planbot.configure(model=model.config())
    planbot.environment |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "30", "PROMPT_TOOLKIT_NO_CPR": "1"}
    keyboard, terminal = pty.openpty()
    process, screen = await planbot.start(stdin=terminal, stdout=terminal, stderr=terminal), bytearray()
    asyncio.get_running_loop().add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 65536)))

    async def press(keys, expected):
        start = len(screen)
        os.write(keyboard, keys)
        await until(lambda: expected in screen[start:], explain=screen.decode)

    try:
        await press(b"", b"fake")
        await press(b"\x1b[200~one\rtwo\x1b[201~\r", b"\x1b[1mbold")
        assert model.requests[0].last_user.endswith("one\ntwo")
        await press(b"\x1b[Z", b"Plan mode")
        await press(b"slow\r", b"> slow")
        await until(lambda: len(model.requests) == 2)
        await press(b"\x1b", b"Stopped")
        await press(b"/theme light\r", b"The theme is")
        os.write(keyboard, b"\x03\x03")
        assert await process.wait() == 0
    finally:
        asyncio.get_running_loop().remove_reader(keyboard)
        os.close(keyboard)
        os.close(terminal)
    assert b"\x1b]0;x" not in screen
    folder = planbot.folder / "home/.local/share/planbot/terminal"
    assert (folder / "theme").read_text() == "light"
    assert (folder / "history").stat().st_mode & 0o777 == 0o600
