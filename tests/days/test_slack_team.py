"""A day of a team of two in Slack. The model's words are scripted; all else is the bot's own."""

from tests.fakes.model import call
from tests.fakes.rig import plan
from tests.fakes.slack import FakeSlack

USERS = {"Dev": "U1", "Ops": "U2"}


def tuning(workers, tool="create_plan"):
    steps = (
        {
            "text": "Add workers.",
            "host": "web1",
            "path": "shop.ini",
            "old": "workers = 2",
            "new": f"workers = {workers}",
        },
        {"text": "Load the config.", "host": "web1", "command": "cp shop.ini run/live.ini", "reload": True},
    )
    check = {"text": "The shop has them.", "host": "web1", "command": f"grep -q 'workers = {workers}' run/live.ini"}
    return plan("more-workers", *steps, checks=[check], tool=tool, context="Two workers can't keep up at noon.")


async def test_the_day_reads_as_it_did(bot, web1, transcript):
    async with FakeSlack("socket") as slack:
        slack.users |= {user: (name, "en-US") for name, user in USERS.items()}
        team = slack.config(allow=["U1", "U2"], approvers=["U1", "U2"])
        await bot.start(telegram=None, slack=team, hosts={"web1": web1.config | {"two_person": True}})
        thread = None
        day = transcript(lambda: {"#shop": slack.messages("C1", thread), "Ops's DM": slack.messages("D2")})

        async def say(name, text, *replies, chat="C1", **more):
            bot.replies[:] = replies
            sent = await slack.say(text, chat=chat, user=USERS[name], thread=thread if chat == "C1" else None, **more)
            await bot.settle()
            return sent

        async def tell(name, text, *replies, **more):
            await say(name, text, *replies, **more)
            day.did(name, text)

        async def tap(name, label, chat="C1"):
            shown = slack.messages(chat, thread if chat == "C1" else None)
            await slack.tap(next(each for each in reversed(shown) if label in each.buttons), label, user=USERS[name])
            await bot.settle()
            day.did(name, f"[{label}]")

        await tell("Ops", "help", chat="D2")
        look = call("run_command", command="cat shop.ini", host="web1")
        thread = await say("Dev", "plan give the shop more workers", look, tuning(16), mention=True)
        day.did("Dev", "@planbot plan give the shop more workers")
        await tell("Dev", "Ops, are you fine with this?")
        await tell("Ops", "use 8 workers instead, 16 won't fit in memory", tuning(8, "update_plan"))
        await tell("Dev", "looks right to me now, ship it, thanks")
        await tap("Ops", "Run now", "D2")
        (web1.home / "run").mkdir()
        await tap("Ops", "Retry", "D2")
        await tap("Dev", "Retry")
        await tell("Dev", "history web1", mention=True)
        await bot.stop()
    day.matches("slack_team.txt")
