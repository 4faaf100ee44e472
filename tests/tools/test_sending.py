import pytest

from tests.fakes.model import call

SECRET = "correct-horse-battery"


@pytest.mark.parametrize(("mode", "host"), [("ask", "web1"), ("plan", ""), ("agent", "")])
async def test_a_file_or_its_tail_reaches_the_chat_masked(bot, web1, mode, host):
    (log := bot.server / "syslog").write_text(f"one\ntwo {SECRET}\nthree\n")
    await bot.start(hosts=web1, secrets={"db": SECRET})
    await bot.say(f"/mode {mode}")
    name, data = (await bot.say("send me that log", call("send_file", path=str(log), host=host))).file
    assert name == ("web1-syslog.txt" if host else "syslog.txt")
    assert data.startswith("one\ntwo [masked") and data.endswith("\nthree\n")
    said = await bot.say("only its end", call("send_file", path=str(log), host=host, tail=1))
    assert said.file[1] == "three\n" and "The end of" in said.text


async def test_of_a_large_file_the_end_is_sent_in_whole_lines_and_the_cut_is_named(bot):
    (bot.workspace / "app.log").write_text("".join(f"line {number:024}\n" for number in range(100_000)))
    await bot.start()
    said = await bot.say("send the log", call("send_file", path="app.log"))
    lines = said.file[1].splitlines()
    assert (len(lines), {len(line) for line in lines}, lines[-1][-5:]) == (66_667, {29}, "99999")
    assert "has 3.0 MB, so this is only its last 2 MB" in said.text
    said = await bot.say("the last ten", call("send_file", path="app.log", tail=10))
    assert said.file[1].count("\n") == 10 and "MB" not in said.text


async def test_what_cannot_be_sent_is_refused_with_the_reason(bot):
    (bot.workspace / "a.gz").write_bytes(b"\x1f\x8b\x08\0\0")
    (bot.workspace / "empty").touch()
    (bot.workspace / "link").symlink_to(bot.home / "config.yaml")
    await bot.start()
    for path in ("link", "../config.yaml", "absent", "."):
        await bot.say("read it", call("read_file", path=path))
        refusal = bot.last_results[-1]
        await bot.say("send it", call("send_file", path=path))
        assert bot.last_results[-1] == refusal
    for path, reason in (("a.gz", "a binary file"), ("empty", "no text")):
        await bot.say("send it", call("send_file", path=path))
        assert reason in bot.last_results[-1]
    assert not any(message.file for message in bot.chat())
