"""Repeating the checks of a plan's last run."""

import secrets
from dataclasses import replace

from bot.approvals.rights import Actor
from bot.bus import jobs
from bot.bus.jobs import Job
from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.runs import history, journal, report, transitions
from bot.runs.actions.reading import RunCheck, spared
from bot.runs.card import check_text
from bot.runs.environment import Environment
from bot.runs.run import Entry, Progress, Run, blank_journal
from bot.runs.spec import Kind
from bot.runs.work import Verify
from bot.store.schema import Tx


def request(tx: Tx, actor: Actor, slug: str) -> None:
    if not (runs := history.forward(journal.of_plan(tx, slug))):
        raise Problem("runs.never_ran", slug=slug)
    run = transitions.taken_over(runs[0], actor)
    if not any(check.command for check in run.spec.checks):
        raise Problem("runs.no_checks", slug=slug)
    if shown := doubtful_checks(run):
        text, file = report.fitted(run.texts("runs.verify_ask", slug=slug), shown, f"{slug}-checks.md")
        transitions.ask(tx, run, text, ["verify", "leave"], file)
    else:
        post(tx, actor, run)


def doubtful_checks(run: Run) -> str:
    """Those that are not known to be reads, as the card shows them. Empty if there are none."""
    checks = run.spec.outline or run.spec.tasks
    return "\n\n".join(check_text(check, run.texts) for check in checks if check.kind is Kind.CHECK and check.may_write)


def post(tx: Tx, actor: Actor, run: Run, *, confirmed: bool = False) -> None:
    transitions.log(tx, "verify_started", run)
    work = Verify(run.id, actor.language, actor.person.id, confirmed)
    jobs.post(tx, actor.address, f"{work.KIND}:{secrets.token_hex(4)}", work)


async def verify(env: Environment, job: Job, work: Verify) -> None:
    run = await env.database.do(journal.get, work.run)
    run = replace(run, address=job.address, language=work.language, person=work.person)
    unasked = not work.confirmed and any(check.may_write for check in run.spec.checks)
    if job.stopped or transitions.is_stale(job) or unasked:  # a check is a command: it is not repeated blindly
        return await env.reply(job, run.texts("runs.verify_cut", slug=run.slug))
    action, by_host = RunCheck(env, run), dict[str, list[Entry]]()
    for entry in (each for each in blank_journal(run.spec) if each.task.kind is Kind.CHECK):
        by_host.setdefault(entry.task.host if run.spec.is_rollout else "", []).append(run.with_outputs(entry))

    async def check(entry: Entry) -> Entry:
        if await env.database.do(jobs.hold, job):
            raise jobs.LostClaim
        entry = await spared(action, entry) or await action.start(entry) if entry.task.command else entry
        await env.database.do(journal.add_to_history, run, entry)
        return entry

    async def in_order(entries: list[Entry]) -> list[Entry]:
        return [await check(entry) for entry in entries]

    found = await side_by_side(in_order, by_host.values(), env.config.limits.parallel_hosts)
    results = sorted((entry for entries in found for entry in entries), key=lambda entry: entry.task.number)
    passed = sum(each.progress is Progress.DONE for each in results)
    total = sum(bool(each.task.command) for each in results)
    head = run.texts("runs.verified", slug=run.slug, revision=run.revision, passed=passed, total=total)
    body = "\n\n".join(report.blocks(results, run))
    return await env.reply(job, *report.fitted(head, body, f"{run.slug}-checks.md"))
