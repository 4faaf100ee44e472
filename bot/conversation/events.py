"""What reaches a conversation from the bot's own work. All of it is data: none of it counts as a person's words."""

import time
from dataclasses import replace

from bot.alerts import updates
from bot.alerts.after_run import after_run
from bot.bus import jobs
from bot.bus.subagents import SubagentResult
from bot.conversation import turns, watching
from bot.conversation.cards import read_plan
from bot.conversation.request import Request, in_transaction
from bot.domain.turn import Change, Mode, OpenStep, Turn
from bot.domain.work import StepTurnEnded, Work
from bot.runs import journal, scheduler
from bot.runs.drift import baseline_of
from bot.runs.run import snapshot_scope
from bot.runs.work import OpenStepDue, Replan, RunEnded
from bot.store import archive, conversations, incidents, snapshots, spending, subagents, transcripts
from bot.store.schema import Tx, load
from bot.store.subagents import State
from bot.store.tables import RunState

LONGEST_REPORT = 12_000
STEP_WAIT_SECONDS = 2


@in_transaction
def subagent_reported(tx: Tx, request: Request, report: SubagentResult) -> Work | None:
    address = request.address
    subagent = subagents.get(tx, report.subagent)
    outcome = State.DONE if report.ok else State.FAILED
    if not subagent or not subagents.advance(tx, subagent.id, (State.REPORTING,), outcome):
        return None  # it was stopped, and a late result must not revive the work
    if incident := incidents.investigated_by(tx, subagent.id):  # a person has called it off
        updates.refresh(tx, request.config, incident)
        return None
    if not subagent.parent:
        watching.tell(tx, request, subagent.brief.splitlines()[0], report)
        return None
    parent = load(Turn, subagent.parent)
    heading = f"[Subagent {subagent.id} {'reports' if report.ok else 'failed'}. Its task: {subagent.brief[:200]}]"
    transcripts.post_mail(tx, parent.session, f"{heading}\n{report.text[:LONGEST_REPORT]}")
    conversation = conversations.get(tx, address)
    step = conversation.open_step if parent.in_step else None
    mode = step.mode if step else parent.mode if parent.mode.read_only else conversation.mode
    # A plan is written once all have settled, and a turn that waits for a person reads its mail when it goes on.
    if (mode is Mode.PLAN and subagents.awaited(tx, address)) or turns.paused(tx, address):
        return None
    return replace(parent, mode=mode) if parent.session == conversation.session else None


@in_transaction
def run_ended(tx: Tx, request: Request, ended: RunEnded) -> None:
    archive.keep(tx, "receipt", ended.slug, ended.receipt)
    after_run(tx, request.config, ended.slug, ended.state)
    news = f"[The run of {ended.slug} ended as {ended.state}, and only a person can start another. Its receipt:]"
    transcripts.post_mail(tx, request.conversation.session, f"{news}\n{ended.receipt[:3000]}")


async def replan(request: Request, asked: Replan) -> None:
    task = f"Revise the plan.\n[Its files have changed since it was made:]\n{asked.difference[:LONGEST_REPORT]}"
    # The person has seen the difference, so a plan that comes back unchanged must not meet it again.
    found = await read_plan(request.chat, asked.slug)
    await request.database.do(snapshots.forget_baseline, baseline_of(found.spec))
    await request.chat.runs.remember_files(found.spec)
    await request.commit(lambda tx: turns.begin_planning(tx, request, task, asked.slug))


@in_transaction
def open_step(tx: Tx, request: Request, given: OpenStepDue) -> Work | None:
    address = request.address
    conversation, run = conversations.get(tx, address), journal.get(tx, given.run)
    if run.state is not RunState.DELEGATED or not (entry := scheduler.current(run)):  # stopped meanwhile
        return None
    if request.job.lane != jobs.INBOX:
        jobs.post(tx, address, jobs.INBOX, given)
        return None
    if conversation.open_step:  # in a lane of its own, it doesn't hold up the answer that it is waiting for
        jobs.post(tx, address, f"step:{given.run}", given, due=time.time() + STEP_WAIT_SECONDS)
        return None
    mode = Mode.ORCHESTRATOR if conversation.orchestrated == given.slug else Mode.AGENT
    scope = snapshot_scope(run.id, entry.position)
    about = given.run, given.slug, given.number, given.text, given.person
    conversations.change(tx, address, open_step=OpenStep(*about, conversations.new_id(), scope, mode))
    return turns.begin(tx, request, f"[Carry out step {given.number} of the running plan.]")


@in_transaction
def step_turn_ended(tx: Tx, request: Request, ended: StepTurnEnded) -> None:
    address = request.address
    step = conversations.get(tx, address).open_step
    if not step or step.task != ended.task:
        return
    if not step.abandoned and (turns.paused(tx, address) or subagents.find(tx, address, task=step.task)):
        return
    conversations.change(tx, address, open_step=None)
    spent = spending.on_task(tx, step.task)
    changes = list(step.changes)
    if changes and not ended.ok:
        changes.append(Change(request.texts.plain("chat.step_unfinished"), False, to_files=True))
    request.chat.runs.finish_open_step(tx, step.run, changes, ended.summary, spent.tokens, spent.cost)
