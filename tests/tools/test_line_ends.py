import pytest

from tests.fakes.model import call
from tests.fakes.rig import ALWAYS


@pytest.mark.parametrize(
    ("tool", "arguments"), [("write_file", {"content": "a\nb\n"}), ("edit_file", {"old": "a", "new": "a"})]
)
async def test_a_crlf_script_is_seen_and_repaired(bot, tool, arguments):
    (script := bot.workspace / "deploy.sh").write_bytes(b"a\r\nb\r\n")
    await bot.start(permissions={"write": "ask"})
    look, repair = call("read_file", path="deploy.sh"), call(tool, path="deploy.sh", eol="lf", **arguments)
    question = (await bot.say("repair the script", look, repair)).last
    assert "Line ends are CRLF" in bot.model_saw("tool") and "→ LF" in question.text
    await bot.tap(question, next(iter(question.buttons)), "Done.")
    assert script.read_bytes() == b"a\nb\n"
    assert "CRLF → LF" in (await bot.say("/diff")).text


async def test_without_eol_an_edit_disturbs_no_other_byte(bot):
    (file := bot.workspace / "a").write_bytes(data := "ž\r\r\nport\r\n".encode() + b"\xff\n")
    await bot.start(permissions=ALWAYS)
    await bot.say("edit it", call("edit_file", path="a", old="port", new="é"), "Done.")
    assert file.read_bytes() == data.replace(b"port", "é".encode())
