"""What people read about a run's entries. All of it comes from the journal, none from a model."""

import re
import time
from collections.abc import Iterable, Sequence

from bot.domain.chat import File
from bot.domain.host_names import by_number, host_ranges
from bot.domain.markdown import Markdown, code, fence
from bot.hosts.files.snapshots import Restored
from bot.i18n.texts import Texts
from bot.runs import scheduler
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind
from bot.store.tables import RunState

MESSAGE_CHARACTERS = 3000  # more goes in a file
TITLE_CHARACTERS = 80
HOSTS_CHARACTERS = 200
LONG_SECONDS = 5  # from then on a running step shows its time
CAUSE_CHARACTERS = 160
_COMPLAINT = re.compile(r"error|emerg|fatal|fail|denied|refused|not found|no such|no space|can(?:no|')t|unable", re.I)
SUCCESS_LINES = 3  # of a command's output when all went well


def named(hosts: Iterable[str], texts: Texts) -> str:
    names = (host or texts.plain("runs.this_machine") for host in sorted(set(hosts), key=by_number))
    return host_ranges(names, HOSTS_CHARACTERS)


def ranges(numbers: Sequence[int]) -> str:
    starts = sorted({number for number in numbers if number - 1 not in numbers})
    ends = sorted({number for number in numbers if number + 1 not in numbers})
    return ", ".join(str(start) if start == end else f"{start}–{end}" for start, end in zip(starts, ends, strict=True))


def where(run: Run, *, with_output: bool = False) -> str:
    """What a question about going on is about: all that is stuck, or else what would start next."""
    entries = scheduler.stuck(run) if run.spec.is_rollout else []
    entries = entries or (scheduler.asked(run) if run.spec.is_rollout else list(filter(None, [scheduler.current(run)])))
    if with_output:
        return "\n".join(blocks(entries, run, brief=True)[:2])
    alike = _alike(entries, with_output=False)
    lines: list[str] = [line(same[0], run, [each.task.subject for each in same]) for same in alike[:5]]
    return "\n".join(lines + [run.texts("plans.card_more", count=len(alike) - 5)] * (len(alike) > 5))


def fitted(head: str, body: str, name: str) -> tuple[str, File | None]:
    """The message, and a file if the body is too long for it."""
    if len(body) <= MESSAGE_CHARACTERS:
        return f"{head}\n\n{body}".strip(), None
    return head, File(name, body)


def line(entry: Entry, run: Run, hosts: Sequence[str] | None = None) -> Markdown:
    """`hosts` are all for which it holds."""
    texts, task = run.texts, entry.task
    title = " ".join(task.step.text.split()).removesuffix(".")
    title = title if len(title) <= TITLE_CHARACTERS else title[: TITLE_CHARACTERS - 1] + "…"
    outcome = texts(outcome_key(entry, run.purpose))
    if (
        entry.progress is Progress.RUNNING
        and entry.began_at
        and (seconds := time.time() - entry.began_at) >= LONG_SECONDS
    ):
        outcome = texts("runs.running_for", time=duration(seconds))
    elif entry.exit_code:
        outcome = texts("runs.with_exit_code", outcome=outcome, code=entry.exit_code)
    hosts = [task.subject] if hosts is None else hosts
    place = named(hosts, texts) if any(hosts) else ""
    if place and task.for_host is not None:
        place = texts.plain("rollouts.via", hosts=place, via=named([task.host], texts))
    text = texts("runs.on_host", text=title, host=place) if place else title
    key = "runs.check_line" if task.kind is Kind.CHECK else "runs.step_line"
    return texts(key, number=task.number, text=text, outcome=outcome)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def live_line(entry: Entry, run: Run, hosts: Sequence[str] | None = None) -> str:
    """While it runs, with the last that was heard of it."""
    last = entry.output.strip().rpartition("\n")[2][-CAUSE_CHARACTERS:]
    news = (entry.note or (last and code(last))) if entry.progress is Progress.RUNNING else ""
    return f"{line(entry, run, hosts)} {news}".rstrip()


def cause(entries: Sequence[Entry], run: Run) -> str:
    """The first of the entries that went wrong, and in the same line why. More of its output may follow."""
    same, output = _alike(entries)[0], entries[0].output[-600:].strip()
    lines = output.splitlines()
    # A timer that has fired says why on the step that it guarded, which may be a later one.
    notes = (each.note for each in (run.entries if same[0].progress is Progress.ROLLED_BACK else same[:1]))
    why = next(filter(None, notes), "").partition("\n")[0]
    telling = next((each for each in lines[-4:] if _COMPLAINT.search(each)), "".join(lines[-1:])).strip()
    shown = "" if why else telling[-CAUSE_CHARACTERS:]
    first: str = line(same[0], run, [each.task.subject for each in same])
    first = f"{first}. {why or code(shown)}" if why or shown else first
    return first if output == shown else f"{first}\n{fence(output)}"


def blocks(entries: Iterable[Entry], run: Run, *, brief: bool = False) -> list[str]:
    """One for all the hosts on which a step ended alike."""
    return [block(same[0], run, [each.task.subject for each in same], brief=brief) for same in _alike(entries)]


def block(
    entry: Entry, run: Run, hosts: Sequence[str] | None = None, *, brief: bool = False, whole: bool = False
) -> str:
    output = entry.output[-600:] if brief else entry.output
    if entry.progress is Progress.DONE and not whole:
        output = "\n".join(output.splitlines()[-SUCCESS_LINES:])[-300:]
    parts = [line(entry, run, hosts), "\n".join(entry.note.splitlines()[:2]) if brief else entry.note]
    parts += [
        fence(output) if output.strip() else "",
        fence(entry.difference, "diff") if entry.difference and not brief else "",
    ]
    return "\n".join(filter(None, parts))


def restored(result: Restored, texts: Texts) -> str:
    lines = [
        texts("runs.file_removed" if name in result.removed else "runs.file_restored", file=name)
        for name in result.restored
    ]
    lines += [texts("runs.file_kept", file=name) for name in result.kept]
    lines += [texts("runs.file_not_revertible", file=name, reason=why) for name, why in result.not_revertible]
    return "\n".join(lines)


def failure(run: Run) -> str:
    """In English, for a diagnosis."""
    if run.state is not RunState.FAILED or not (entries := wrong(run)):
        return ""
    entry, task = entries[0], entries[0].task
    head = f"{'Check' if task.kind is Kind.CHECK else 'Step'} {task.number} on {task.host or 'this machine'}"
    head += "" if task.for_host is None else f" for {task.for_host}"
    code = "" if entry.exit_code is None else f", exit code {entry.exit_code}"
    also = [each.task.subject for each in entries if each.task.subject != task.subject]
    others = f"Also stuck: {named(also, Texts())}" if also and task.stage else ""
    outcome = Texts().plain(outcome_key(entry, run.purpose))
    return "\n".join(filter(None, [f"{head}: {outcome}{code}", entry.cause, entry.output[-600:], others]))


def wrong(run: Run) -> list[Entry]:
    return [entry for entry in run.entries if not entry.settled and entry.progress is not Progress.WAITING]


def needs_no_undo(entry: Entry) -> bool:
    return entry.progress is Progress.MANUAL and entry.task.step.no_undo


def _alike(entries: Iterable[Entry], *, with_output: bool = True) -> list[list[Entry]]:
    found: dict[object, list[Entry]] = {}
    for entry in entries:
        task = entry.task
        said = (entry.output, entry.note, entry.difference) if with_output else None
        found.setdefault((task.kind, task.number, entry.progress, entry.exit_code, said), []).append(entry)
    return list(found.values())


def outcome_key(entry: Entry, purpose: Purpose) -> str:
    if entry.unreached and entry.failed:
        return "rollouts.is_unreached"
    if entry.progress is Progress.TIMED_OUT and entry.task.step.wait:
        return "rollouts.is_not_passed"
    if entry.progress not in (Progress.DONE, Progress.MANUAL):
        return f"runs.is_{entry.progress}"
    if entry.task.kind is Kind.CHECK:
        return f"runs.check_{entry.progress}"
    if purpose is Purpose.RUN or entry.task.kind is Kind.WAIT:
        return "runs.is_done"
    if entry.progress is Progress.DONE and entry.task.changes is Changes.RELOAD:
        return "runs.reloaded"
    return "runs.undo_none" if needs_no_undo(entry) else f"runs.{purpose}_{entry.progress}"
