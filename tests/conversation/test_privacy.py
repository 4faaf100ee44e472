import pytest

from tests.fakes.model import call

SECRET = "made-up-Zq81-value-77"
FILE = "# By hand\n\n## Kontext\nWhy.\n\n## Postup\n1. Do.\n   ```{fence}\n   {body}\n   ```\n\n## Ověření\n- Look.\n"


async def test_a_quoted_secret_does_not_reach_the_model(bot):
    await bot.start(secrets={"db": SECRET})
    mine = bot.telegram.say(f"the login is {SECRET}")
    await bot.settle()
    await bot.say("is this one right", reply_to_message=mine)
    assert SECRET not in bot.model_saw()


@pytest.mark.parametrize("how", ["sent", "on_disk"])
async def test_a_secret_in_a_hand_written_plan_reaches_neither_chat_nor_model(bot, how):
    await bot.start(secrets={"db": SECRET})
    text = FILE.format(fence="sh", body=f"echo {SECRET}")
    if how == "sent":
        await bot.say("", document=bot.telegram.add_file(text.encode()) | {"file_name": "mine.md"})
    else:
        (bot.workspace / "plans").mkdir(exist_ok=True)
        (bot.workspace / "plans/mine.md").write_text(text)
        await bot.say("/show mine")
    await bot.say("/mode plan")
    await bot.say("what does it do")
    assert (SECRET in bot.chat().text, any(SECRET in each.system for each in bot.model.requests)) == (False, False)


async def test_an_own_command_never_writes_a_mask(bot):
    (file := bot.workspace / ".env").write_text(f"DB={SECRET}\n")
    await bot.start(secrets={"db": SECRET})
    await bot.say(f"!echo DB={SECRET} > .env")
    assert "[masked" not in file.read_text()


async def test_one_persons_attachment_is_out_of_anothers_reach(bot):
    await bot.start()
    data = ("filler line\n" * 2000 + "a private note\n").encode()
    await bot.say("", document=bot.telegram.add_file(data) | {"file_name": "mine.txt"})
    search = call("grep", pattern="private", path=bot.model.requests[-1].last_user.split("grep ")[1].split()[0])
    everywhere = call("run_command", command=f"grep -rh private {bot.home} {bot.app.services.scratch.folder}")
    await bot.say("look around", search, everywhere, chat=2)
    assert "a private note" not in bot.model_saw()
    await bot.say("look", search)
    assert "a private note" in bot.last_results[0]
