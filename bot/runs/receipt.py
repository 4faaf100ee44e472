"""A whole run as people read it: the checklist while it goes, the receipt at its end, and the full record."""

import time
from collections.abc import Iterator
from itertools import groupby

from bot.domain.chat import File
from bot.domain.markdown import escape, fence, paragraphs
from bot.runs import overview, report, scheduler
from bot.runs.report import MESSAGE_CHARACTERS, block, blocks, named, wrong
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Kind, Task
from bot.runs.undo_order import early_reloads, owed_reloads

CHECKLIST_LINES = 15
MOST_GROUPS = 5
_STAYING = (Progress.SKIPPED, Progress.KEPT, Progress.MANUAL)


def checklist(run: Run) -> str:
    steps, entry = run.steps, scheduler.current(run)
    done = sum(entry.settled for entry in steps)
    head = run.texts(f"runs.checklist_{run.purpose}", slug=run.slug, done=done, total=len(steps))
    parts = [part for part in _parts(run) if part[0].task.kind is not Kind.CHECK or part[0].task.stage]
    at = next((at for at, part in enumerate(parts) if entry and part[-1].position >= entry.position), len(parts))
    room = CHECKLIST_LINES // 3 if run.spec.is_rollout else CHECKLIST_LINES
    first = max(0, min(at - room // 2, len(parts) - room))
    lines = [
        f"\n{overview.stage(part, run)}\n" if part[0].task.stage else f"- {report.live_line(part[0], run)}"
        for part in parts[first : first + room]
    ]
    minutes = -int((time.time() - run.pause_ends) // 60)
    pausing = run.texts("rollouts.pausing", minutes=minutes) if run.holding and minutes > 0 else ""
    return paragraphs(head, "\n".join(lines).strip().replace("\n\n\n", "\n\n"), pausing)


def headline(run: Run, *, partly: bool, earlier: bool) -> str:
    """How the run ended, whatever makes "done" or "undone" less than it sounds, and what went wrong first."""
    texts, forward = run.texts, run.purpose is Purpose.RUN
    if forward:
        key = f"runs.receipt_{run.state}"
    elif run.state is not scheduler.finished(run):
        key = "runs.receipt_undo_unfinished"
    elif all(entry.progress in _STAYING for entry in run.entries):
        key = "runs.receipt_nothing_undone"
    else:
        key = "runs.receipt_partly" if partly else f"runs.receipt_{run.purpose}"
    parts = [texts(key, slug=run.slug, revision=run.revision)]
    staying = [each.task for each in run.steps if each.progress in _STAYING and not report.needs_no_undo(each)]
    alike = list(_by_numbers(staying).items())
    for numbers, hosts in alike[:MOST_GROUPS]:
        steps = f"{numbers} ({named(hosts, texts)})" if hosts else numbers
        parts.append(texts("runs.steps_skipped" if forward else "runs.steps_stay", steps=steps))
    if rest := {host for _, hosts in alike[MOST_GROUPS:] for host in hosts}:
        parts.append(texts("plans.card_more", count=len(rest)))
    if hosts := [each.task.subject for each in run.entries if each.left_out]:
        parts.append(texts("rollouts.hosts_left_out", hosts=named(hosts, texts)))
    parts += [texts("runs.earlier_stays")] if earlier else []
    return " ".join([*parts, *([report.cause(wrong(run), run)] if wrong(run) else [])])


def state_of_hosts(run: Run) -> list[str]:
    """What a run that has ended early leaves behind."""
    if run.purpose is not Purpose.RUN or all(each.settled for each in run.steps):
        return _owed(run)
    unfinished = {each.task.subject for each in run.steps if not each.settled}
    done = [each.task for each in run.steps if each.progress is Progress.DONE and each.task.may_write]
    half = [task for task in done if task.subject in unfinished or not task.stage]
    if not half:
        touched = any(each.tries and each.task.may_write and each.settled for each in run.steps)
        return [run.texts("runs.nothing_before")] if wrong(run) and not touched else _owed(run)
    numbers, hosts = sorted({task.number for task in half}), named((task.subject for task in half), run.texts)
    return [run.texts("runs.half_changed", count=len(numbers), steps=report.ranges(numbers), hosts=hosts), *_owed(run)]


def receipt(run: Run, head: str, remark: str, approvers: str) -> str:
    """Step by step, except that a rollout's stage is folded."""
    troubles = wrong(run)
    shown: list[str] = blocks(troubles, run, brief=True)[1:3] if run.spec.is_rollout else []
    told, waiting = paragraphs(head, *shown), list[int]()
    for part in _parts(run):
        if part[0].task.stage:
            shown.append(overview.stage(part, run))
        elif all(each.progress is Progress.WAITING for each in part):
            waiting += [] if part[0].task.kind is Kind.CHECK else [part[0].task.number]
        elif part != troubles[:1] or part[0].difference or "\n" in part[0].note:
            shown += [text.partition("\n")[0] if text in told else text for text in blocks(part, run)]
    shown += [run.texts("runs.not_reached", count=len(waiting), steps=report.ranges(waiting))] if waiting else []
    text, foot = paragraphs(head, remark, *state_of_hosts(run), *_in_order(run, shown)), _foot(run, approvers)
    if not run.spec.is_rollout:
        return paragraphs(text, foot)
    changed = overview.differences(run)
    fits = changed and len(text) + len(changed) < MESSAGE_CHARACTERS - 400
    return paragraphs(text, fence(changed, "diff") if fits else "", foot, run.texts("rollouts.record", slug=run.slug))


def receipt_message(run: Run, head: str, remark: str, approvers: str) -> tuple[str, File | None]:
    """A long receipt goes as a file, with what went wrong in the message."""
    if len(run.receipt) <= MESSAGE_CHARACTERS:
        return run.receipt, None
    done = sum(entry.progress in (Progress.DONE, Progress.UNCHANGED) for entry in run.steps)
    troubles = blocks(wrong(run), run, brief=True)[1:3]
    in_file = run.texts("runs.in_file", done=done, total=len(run.steps))
    text = paragraphs(head, remark, *state_of_hosts(run), *troubles, in_file, _foot(run, approvers))
    return text, File(f"{run.slug}-receipt.md", run.receipt)


def record(run: Run) -> File:
    """Every step on every host, with its output and difference. It takes a while for a large run."""
    by_host: dict[str, list[str]] = {}
    for entry in run.entries:
        by_host.setdefault(entry.task.subject, []).append(block(entry, run, whole=True))
    sections = [paragraphs(f"## {escape(named([host], run.texts))}", *each) for host, each in by_host.items()]
    head = run.receipt.partition("\n")[0] if run.receipt and not run.holding else checklist(run).partition("\n")[0]
    return File(f"{run.slug}-record.md", paragraphs(head, *sections) + "\n")


def _parts(run: Run) -> Iterator[list[Entry]]:
    """A rollout's stage, or else one step or check on all of its hosts."""

    def part(entry: Entry) -> tuple[int, ...]:
        task = entry.task
        return (task.stage,) if task.stage else (0, task.number, -1 if task.kind is Kind.CHECK else entry.position)

    return (list(entries) for _, entries in groupby(run.entries, part))


def _by_numbers(tasks: list[Task]) -> dict[str, list[str]]:
    """The steps' numbers, with the hosts of a rollout that have just those."""
    by_host: dict[str | None, set[int]] = {}
    for task in tasks:
        by_host.setdefault(task.subject if task.stage else None, set()).add(task.number)
    found: dict[str, list[str]] = {}
    for host, numbers in by_host.items():
        found.setdefault(", ".join(map(str, sorted(numbers))), []).extend([] if host is None else [host])
    return found


def _owed(run: Run) -> list[str]:
    early = early_reloads([each.task for each in run.entries if each.tries]) if run.purpose is Purpose.UNDO else []
    lines: list[str] = [
        run.texts("runs.early_reload", number=at) for at in dict.fromkeys(each.number for each in early)
    ]
    owed: dict[int, list[str]] = {}
    for task in owed_reloads(run):
        owed.setdefault(task.number, []).append(task.host)
    return lines + [
        run.texts("rollouts.reload_owed", number=at, hosts=named(each, run.texts)) for at, each in owed.items()
    ]


def _in_order(run: Run, shown: list[str]) -> list[str]:
    return [run.texts("runs.in_order"), *shown] if run.purpose is Purpose.UNDO and len(shown) > 1 else shown


def _foot(run: Run, approvers: str) -> str:
    texts, took = run.texts, report.duration(run.ended_at - run.started_at)
    cost = [texts("runs.cost", tokens=run.tokens, cost=f"{run.cost:.4f}")] if run.tokens else []
    return " ".join([texts("runs.approved_by", people=approvers), texts("runs.took", time=took), *cost])
