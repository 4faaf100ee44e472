"""A Czech owner's day in Telegram. The model's words are scripted; all else is the bot's own."""

from tests.fakes.model import Reply, call
from tests.fakes.rig import plan

OWNER = {"from": {"id": 1, "is_bot": False, "first_name": "Správce", "language_code": "cs"}}


def moving(port, tool="create_plan"):
    steps = (
        {"text": "Změň port.", "host": "web1", "path": "shop.ini", "old": "port = 8080", "new": f"port = {port}"},
        {"text": "Načti konfiguraci.", "host": "web1", "command": "cp shop.ini live.ini", "reload": True},
    )
    check = {"text": "Obchod má nový port.", "host": "web1", "command": f"grep -q {port} live.ini"}
    about = {"title": "Přesun obchodu na volný port", "context": "Port 8080 drží jiný proces, proto obchod nenaběhne."}
    return plan("presun-obchodu", *steps, checks=[check], tool=tool, **about)


def tuning():
    steps = (
        {"text": "Přidej workery.", "host": "web1", "path": "shop.ini", "old": "workers = 2", "new": "workers = 8"},
        {"text": "Zazálohuj data.", "host": "web1", "command": "cp data.db data.bak", "undo": "rm -f data.bak"},
        {"text": "Načti konfiguraci.", "host": "web1", "command": "cp shop.ini live.ini", "reload": True},
    )
    check = {"text": "Workerů je osm.", "host": "web1", "command": "grep -q 'workers = 8' live.ini"}
    return plan("vic-workeru", *steps, checks=[check], title="Víc workerů", context="Dva workery ve špičce nestíhají.")


async def test_the_day_reads_as_it_did(bot, web1, transcript):
    await bot.start(hosts={"web1": web1.config})
    day = transcript(lambda: {"bot": bot.chat()})

    async def say(text, *replies):
        await bot.say(text, *replies, **OWNER)
        day.did("správce", text)

    async def tap(number, *replies):
        message = next(each for each in reversed(bot.chat()) if each.buttons)
        bot.replies[:], label = replies, message.buttons[number]
        bot.telegram.tap(message, label, name="Správce")
        await bot.settle()
        day.did("správce", f"[{label}]")

    looks = [
        ("read_file", {"path": "error.log", "host": "web1"}),
        ("run_command", {"command": "cat shop.ini", "host": "web1"}),
    ]
    await say("/start")
    await say("koukni do logu", Reply(calls=looks[:1]), "Obchod nenaběhl: port 8080 je obsazený.")
    await say("pošli mi ten log", call("send_file", path="error.log", host="web1"), "Tady je.")
    await say("/plan dej obchod na jiny port", Reply("Najdu volný port.", calls=looks), moving(8081))
    await say("co udělá druhý krok?", "Načte novou konfiguraci, bez výpadku.")
    await say("použij radši port 8082", moving(8082, "update_plan"))
    await say("schvaluji na později")
    await tap(0)
    await say("/plans")
    await say("spusť ten plán")
    await say("Vrať to zpátky")
    await tap(0)
    await say("/plan pridej workery", tuning())
    await say("jo, pusť to tam, stejně teď nikdo nenakupuje")
    await tap(0)
    await tap(3, "Soubor `data.db` na web1 není. Kde máš data?")
    await say("/undo vic-workeru")
    await tap(1)
    await say("/history web1")
    day.matches("czech_owner.txt")
