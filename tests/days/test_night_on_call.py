"""A night on call in Telegram. The model's words are scripted; all else is the bot's own."""

import time

from tests.fakes.alerts import Monitoring, alert, diagnosis, without_delays
from tests.fakes.model import call
from tests.fakes.rig import plan

RUNBOOK = """\
# Empty the cache
```alerts
CacheFull
```
```params
host: {label: host}
cache: {label: cache, pattern: '[a-z]+'}
```
## Steps
1. Empty it.
   ```sh host={{param:host}} undo=none
   rm -f {{param:cache}}.cache
   ```
## Verification
- It is gone.
  ```sh host={{param:host}}
  test ! -e {{param:cache}}.cache
  ```
"""


def investigation():
    step = {"text": "Move the shop to a free port.", "host": "web1", "path": "shop.ini"}
    step |= {"old": "port = 8080", "new": "port = 8081"}
    check = {"text": "The port is set.", "host": "web1", "command": "grep -q 8081 shop.ini"}
    evidence = ["web1: `error.log` says that 8080 is already in use", "web1: `shop.ini` sets `port = 8080`"]
    return [
        call("read_file", path="error.log", host="web1"),
        diagnosis("The shop can't start: port 8080 is taken.", evidence=evidence, unsure="Which process holds it."),
        plan("free-port", step, checks=[check], context="8081 is free, and nothing else has to change."),
    ]


async def test_the_night_reads_as_it_did(bot, web1, transcript, monkeypatch):
    without_delays(monkeypatch)
    monkeypatch.setattr("tests.fakes.alerts.START", time.time() + 3600)  # so that each begins when it arrives
    (bot.workspace / "runbooks").mkdir()
    (bot.workspace / "runbooks" / "empty-cache.md").write_text(RUNBOOK)
    night = transcript(lambda: {"bot": bot.chat()})

    async def fire(*alerts, replies=()):
        await monitoring.send(*alerts, replies=replies)
        night.did("alertmanager", ", ".join(f"{each['labels']['alertname']} {each['status']}" for each in alerts))

    async def say(text, *replies):
        await bot.say(text, *replies)
        night.did("on call", text)

    async def tap(label):
        await bot.tap(bot.chat().offering(label), label)
        night.did("on call", f"[{label}]")

    async with Monitoring(bot) as monitoring:
        await monitoring.start(hosts={"web1": web1.config}, alerts={"investigations_per_hour": 3})
        down = {"name": "ShopDown", "host": "web1", "summary": "The shop does not answer on port 8080."}
        await fire(alert(**down), replies=investigation())
        await say("could it be the deploy?", "No: nothing has changed on web1 this week.")
        await tap("Run now")
        await fire(alert(**down, status="resolved"))
        cache = {"name": "CacheFull", "host": "web1", "summary": "The cache is at 99%.", "cache": "pages"}
        await fire(alert(**cache))
        await fire(alert(**cache, status="resolved"))
        await fire(alert(**cache, start=600))
        await tap("Run now")
        await monitoring.wait(601)
        night.did("clock", "ten minutes later")
        await tap("Close the incident")
        passing = [diagnosis("The nightly backup is running.", evidence=["`pg_dump` began at 03:00"], unsure="")]
        await fire(alert("HighLoad", "db1", summary="Load is 14."), replies=[*passing, "It ends by itself."])
        await fire(alert("QueueLong", "mq1"), alert("CertExpiry", "mail"))
        await say("/incidents")
        await say("/incidents 1")
        await say("/postmortem 1")
    night.matches("night_on_call.txt", bot.chat().file[1])
