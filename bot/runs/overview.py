"""A rollout's stage in a few lines: hosts that stand at the same point share one."""

from collections.abc import Sequence
from dataclasses import replace

from bot.domain.host_names import by_number
from bot.domain.markdown import Markdown
from bot.runs import report
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Kind, Task

MOST_LINES = 8


def stage(entries: Sequence[Entry], run: Run) -> str:
    """`entries` are those of one stage."""
    texts, written = run.texts, run.spec.stage_of(entries[0].task)
    head = texts(
        "rollouts.stage", count=len(written.steps), steps=report.ranges(written.steps), hosts=written.target[:80]
    )
    waves = list(dict.fromkeys(entry.task.wave for entry in entries))
    at = next((waves.index(entry.task.wave) for entry in entries if not entry.settled), None)
    begun = at or any(entry.progress is not Progress.WAITING for entry in entries)
    wave = texts("rollouts.wave", number=at + 1, total=len(waves)) if at is not None and begun and waves[1:] else ""
    return "\n".join([f"{head} {wave}".rstrip(), *outcomes(entries, run)])


def outcomes(entries: Sequence[Entry], run: Run) -> list[str]:
    by_host: dict[str, list[Entry]] = {}
    for entry in entries:
        by_host.setdefault(entry.task.subject, []).append(entry)
    alike: dict[tuple[int, str], list[str]] = {}
    for host in sorted(by_host, key=by_number):
        alike.setdefault(_standing(by_host[host], run), []).append(host)
    lines = [
        f"- {run.texts('rollouts.hosts_line', hosts=report.named(hosts, run.texts), outcome=Markdown(outcome))}"
        for (_, outcome), hosts in sorted(alike.items(), key=lambda pair: pair[0][0])
    ]
    if len(lines) > MOST_LINES + 1:
        lines[MOST_LINES:] = [run.texts("plans.card_more", count=len(lines) - MOST_LINES)]
    return lines


def differences(run: Run) -> str:
    """What a rollout did to files: each difference once, under the hosts that share it."""
    alike: dict[tuple[int, str], list[Task]] = {}
    changes = (each for each in run.entries if each.difference and each.progress is not Progress.ROLLED_BACK)
    for entry in (each for each in changes if each.task.stage):
        alike.setdefault((entry.task.number, entry.difference.split("\n", 2)[-1]), []).append(entry.task)
    parts = []
    for (number, body), tasks in alike.items():
        paths = {task.path for task in tasks}
        path = run.spec.outline[number - 1].path if len(paths) > 1 else paths.pop()
        parts.append(f"--- {report.named((task.host for task in tasks), run.texts)}:{path}\n{body}")
    return "".join(parts)


def _standing(entries: list[Entry], run: Run) -> tuple[int, str]:
    """Where one host is, after a rank that puts trouble first."""
    texts, left = run.texts, [entry for entry in entries if not entry.settled]
    if all(entry.progress in (Progress.WAITING, Progress.MANUAL) for entry in entries) and left:
        return 4, f"**{texts('runs.is_waiting')}**"
    if left:
        entry = next((each for each in left if each.progress is not Progress.WAITING), left[0])
        return 3 if entry.progress in (Progress.WAITING, Progress.RUNNING) else 0, report.live_line(entry, run, [])
    for entry in entries:
        if entry.left_out and entry.left_out is not Progress.WAITING:
            return 1, texts("rollouts.left_out", line=report.line(replace(entry, progress=entry.left_out), run, []))
    steps = [entry for entry in entries if entry.task.kind not in (Kind.CHECK, Kind.WAIT)] or entries
    if len(kinds := {entry.progress for entry in steps}) == 1 and Progress.DONE not in kinds:
        return 2, f"**{texts(report.outcome_key(steps[0], run.purpose))}**"
    done = texts("runs.is_done" if run.purpose is Purpose.RUN else f"runs.{run.purpose}_done")
    others: dict[str, list[int]] = {}
    for entry in (each for each in steps if each.progress is not Progress.DONE and not report.needs_no_undo(each)):
        others.setdefault(texts.plain(report.outcome_key(entry, run.purpose)), []).append(entry.task.number)
    notes = [texts("rollouts.but", count=len(at), steps=report.ranges(at), outcome=word) for word, at in others.items()]
    if {entry.progress for entry in entries if entry.task.kind is Kind.CHECK} == {Progress.DONE}:
        done = texts("rollouts.checked", outcome=done)
    return 1 + (Progress.SKIPPED not in kinds), " ".join([f"**{done}**", *notes])
