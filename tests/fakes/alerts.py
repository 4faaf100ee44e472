"""The side that sends alerts, over loopback HTTP."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp

from bot.alerts.work import ShowIncident
from bot.bus import jobs
from bot.store import audit, incidents
from bot.store.tables import slots
from tests.fakes.model import call
from tests.fakes.waiting import free_port

TOKEN = "made-up-alert-token"
START = time.time()


def alert(name="DiskFull", host="db1", status="firing", summary="The disk is at 97%.", start=0, **labels):
    """One entry of Alertmanager's list. `start` is in seconds from a fixed moment."""
    labels = {"alertname": name, "instance": f"{host}:9100", **labels}
    began = datetime.fromtimestamp(START + start, UTC).isoformat()
    return {"status": status, "labels": labels, "annotations": {"summary": summary}, "startsAt": began}


def diagnosis(cause="A debug log fills /var.", **more):
    found = {"evidence": ["db1: `du` shows 41G in /var/log/debug.log"], "unsure": "Who turned debugging on."}
    return call("report_diagnosis", cause=cause, **found | more)


def without_delays(monkeypatch):
    monkeypatch.setattr("bot.alerts.intake.GATHER_SECONDS", 0)
    monkeypatch.setattr("bot.alerts.updates.EDIT_SECONDS", 0)


class Monitoring:
    def __init__(self, bot):
        self.bot, self.listen = bot, f"127.0.0.1:{free_port()}"

    async def __aenter__(self):
        self.session = aiohttp.ClientSession(f"http://{self.listen}")
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    def settings(self, source=None, **alerts):
        prod = {"token": TOKEN, "chat": "telegram:1"} | (source or {})
        return {"listen": self.listen, "sources": {"prod": prod}, **alerts}

    async def start(self, source=None, alerts=None, **settings):
        await self.bot.start(alerts=self.settings(source, **alerts or {}), **settings)

    async def post(self, body=None, *, token=TOKEN, path="/alerts/prod", method="POST", headers=None, data=None):
        """Returns the status, and keeps the answer's text."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        async with self.session.request(method, path, json=body, data=data, headers=headers) as response:
            self.answer = await response.text()
            return response.status

    async def send(self, *alerts, replies=(), group="", chat=1):
        """Returns the bot's new messages, once it has come to rest. `replies` are the investigating model's."""
        before = len(self.bot.chat(chat))
        self.bot.subagent_replies += replies
        assert await self.post({"version": "4", "groupKey": group, "alerts": alerts}) == 200, self.answer
        await self.bot.settle()
        return type(self.bot.chat())(self.bot.chat(chat)[before:])

    async def wait(self, seconds):
        """Move all that incidents have stored that far into the past, and let what is then due happen."""
        await self.bot.do(_age, seconds)
        await self.bot.settle()


def _age(tx, seconds):
    for incident in incidents.recent(tx, 10_000):
        times = {
            name: getattr(incident, name)
            for name in ("began_at", "ended_at", "ran_at", "shown_at", "quiet_until", "digest")
        }
        incidents.change(tx, incident, **{name: at - seconds for name, at in times.items() if at})
        digest = slots.update().filter_by(slot=f"digest:{incident.digest}")
        tx.execute(digest.values(slot=f"digest:{incident.digest - seconds}"))
        for each in incidents.alerts_of(tx, incident.id):
            incidents.put_alert(
                tx, replace(each, heard_at=each.heard_at - seconds, changed_at=each.changed_at - seconds)
            )
    tx.execute(incidents.incidents.update().values(opened_at=incidents.incidents.c.opened_at - seconds))
    tx.execute(incidents.events.update().values(at=incidents.events.c.at - seconds))
    tx.execute(audit.audit.update().values(at=audit.audit.c.at - seconds))
    for job in jobs.waiting(tx, kind=ShowIncident):
        jobs.withdraw(tx, [job.id])
        jobs.post(tx, job.address, f"{job.lane}:sooner", job.read(ShowIncident), due=job.due - seconds)
