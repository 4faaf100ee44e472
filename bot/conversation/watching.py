"""A watch that has fallen due, and what the chat hears of it."""

import re
import time
from datetime import datetime

from bot.alerts.intake import Arrival
from bot.bus import jobs, outbox, watches
from bot.bus import subagents as subagent_bus
from bot.bus.subagents import SubagentResult
from bot.bus.watches import Purpose
from bot.conversation.request import FRESH_SECONDS, Request
from bot.domain.alerts import Alert
from bot.domain.host_names import mentioned
from bot.domain.turn import Mode
from bot.store.schema import Tx

ALL_CLEAR = "ALL_CLEAR"
_ENDS_CLEAR = re.compile(rf"(?m)^[ *`]*{ALL_CLEAR}[\s.*`]*\Z")
_REPORT = "Report: "  # starts the brief, of which `tell` gets the first line back
_BRIEFS = {
    Purpose.CHECK: (
        "{task}\n\nThis is a routine check. If nothing needs attention, answer exactly {clear}. "
        "Otherwise tell the user, in their language and in two sentences, what is wrong, with the figures."
    ),
    Purpose.REPORT: (
        _REPORT + "{task}\n\nThis is a routine report. Tell the user, in their language and in a few lines, "
        "what you found, with the figures. If nothing needs attention, add {clear} as a last line."
    ),
}


async def fell_due(request: Request, watch: watches.Watch) -> None:
    if request.job.stopped or not request.chat.people.find(watch.person):
        return
    zone, job = request.config.zone, request.job

    def work(tx: Tx) -> None:
        if watch.purpose is Purpose.REMINDER:
            key = "watches.late_reminder" if time.time() - job.due > FRESH_SECONDS else "watches.reminder"
            request.say(tx, key, task=watch.task, time=datetime.fromtimestamp(job.due, zone))
        else:
            brief = _BRIEFS[watch.purpose].format(task=watch.task, clear=ALL_CLEAR)
            subagent_bus.spawn(tx, request.new_turn(), brief, Mode.READER, report_to_parent=False)
        if watch.cron:
            jobs.become(tx, job, watch, due=watches.next_time(watch.cron, datetime.now(zone)).timestamp())
        else:
            jobs.finish(tx, job)

    await request.database.do(work)


def tell(tx: Tx, request: Request, task: str, result: SubagentResult) -> None:
    """Trouble opens an incident, or keeps one open, and an all-clear resolves it."""
    is_report, task, texts = task.startswith(_REPORT), task.removeprefix(_REPORT), request.texts
    found, all_clear = _ENDS_CLEAR.subn("", result.text)
    if not result.ok:
        request.say(tx, "watches.failed", task=task, reason=result.text)
        return
    if is_report:
        heading = texts("watches.report", task=task)
        outbox.say(tx, request.address, f"{heading}\n\n{found.strip() or texts('watches.all_clear')}")
    about = {"task": task, "found" if is_report else "summary": found}  # a report has just said it
    alert = Alert(texts.plain("watches.check", task=task), annotations=about, fingerprint=task, firing=not all_clear)
    intake, hosts = request.chat.alerts, mentioned(request.config.hosts, found) or mentioned(request.config.hosts, task)
    intake.store(tx, [Arrival(intake.cleaned(alert), tuple(hosts), request.address, "", result.person)])
