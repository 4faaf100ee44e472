"""What people read about a run. All of it comes from the journal, none from a model."""

from bot.domain.chat import File
from bot.domain.markdown import Markdown, escape, fence, paragraphs
from bot.hosts.files.snapshots import Restored
from bot.i18n.texts import Texts
from bot.runs import scheduler
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind
from bot.store.tables import RunState

MESSAGE_CHARACTERS = 3000  # more goes in a file
CHECKLIST_LINES = 15
TITLE_CHARACTERS = 80
SUCCESS_LINES = 3  # of a command's output when all went well
_STAYING = (Progress.SKIPPED, Progress.KEPT, Progress.MANUAL)


def checklist(run: Run) -> str:
    steps = run.steps
    done = sum(entry.settled for entry in steps)
    at = entry.position if (entry := scheduler.current(run)) else len(steps)
    first = max(0, min(at - CHECKLIST_LINES // 2, len(steps) - CHECKLIST_LINES))
    head = run.texts(f"runs.checklist_{run.purpose}", slug=run.slug, done=done, total=len(steps))
    return "\n".join([head, "", *(f"- {line(entry, run)}" for entry in steps[first : first + CHECKLIST_LINES])])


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
    staying = [each.task for each in run.steps if each.progress in _STAYING and not _needs_no_undo(each)]
    if numbers := sorted({task.number for task in staying}):
        parts.append(texts("runs.steps_skipped" if forward else "runs.steps_stay", steps=", ".join(map(str, numbers))))
    parts += [texts("runs.earlier_stays")] if earlier else []
    return " ".join([*parts, *(block(entry, run, brief=True) for entry in _wrong(run)[:1])])


def receipt(run: Run, head: str, remark: str) -> str:
    told = [entry for entry in _wrong(run)[:1] if block(entry, run) in head]
    blocks = [line(entry, run) if entry in told else block(entry, run) for entry in run.entries]
    if run.purpose is Purpose.UNDO:
        early = scheduler.early_reloads([entry.task for entry in run.entries if entry.tries])
        blocks = [run.texts("runs.in_order"), *blocks] if len(blocks) > 1 else blocks
        blocks += [run.texts("runs.early_reload", number=task.number) for task in early]
    return paragraphs(head, remark, *blocks, _foot(run))


def receipt_message(run: Run, head: str, remark: str) -> tuple[str, File | None]:
    """A long receipt goes as a file, with what went wrong in the message."""
    if len(run.receipt) <= MESSAGE_CHARACTERS:
        return run.receipt, None
    done = sum(entry.progress in (Progress.DONE, Progress.UNCHANGED) for entry in run.steps)
    blocks = [block(entry, run, brief=True) for entry in _wrong(run)[1:3]]
    in_file = run.texts("runs.in_file", done=done, total=len(run.steps))
    return paragraphs(head, remark, *blocks, in_file, _foot(run)), File(f"{run.slug}-receipt.md", run.receipt)


def fitted(head: str, body: str, name: str) -> tuple[str, File | None]:
    """The message, and a file if the body is too long for it."""
    if len(body) <= MESSAGE_CHARACTERS:
        return f"{head}\n\n{body}".strip(), None
    return head, File(name, body)


def line(entry: Entry, run: Run) -> Markdown:
    texts, task = run.texts, entry.task
    title = " ".join(task.step.text.split()).removesuffix(".")
    title = title if len(title) <= TITLE_CHARACTERS else title[: TITLE_CHARACTERS - 1] + "…"
    outcome = texts(_outcome_key(entry, run.purpose))
    if entry.exit_code is not None:
        outcome = texts("runs.with_exit_code", outcome=outcome, code=entry.exit_code)
    text = texts("runs.on_host", text=title, host=task.host) if task.host else title
    key = "runs.check_line" if task.kind is Kind.CHECK else "runs.step_line"
    return texts(key, number=task.number, text=text, outcome=outcome)


def block(entry: Entry, run: Run, *, brief: bool = False) -> str:
    output = entry.output[-600:] if brief else entry.output
    if entry.progress is Progress.DONE:
        output = "\n".join(output.splitlines()[-SUCCESS_LINES:])[-300:]
    parts = [line(entry, run), "\n".join(entry.note.splitlines()[:2]) if brief else entry.note]
    parts += [
        fence(output) if output.strip() else "",
        fence(entry.difference, "diff") if entry.difference and not brief else "",
    ]
    return "\n".join(filter(None, parts))


def restored(result: Restored, texts: Texts) -> str:
    lines = [texts("runs.file_restored", file=name) for name in result.restored]
    lines += [texts("runs.file_kept", file=name) for name in result.kept]
    lines += [texts("runs.file_not_revertible", file=name, reason=why) for name, why in result.not_revertible]
    return "\n".join(lines)


def failure(run: Run) -> str:
    """In English, for a diagnosis."""
    if run.state is not RunState.FAILED or not (wrong := _wrong(run)):
        return ""
    entry, task = wrong[0], wrong[0].task
    head = f"{'Check' if task.kind is Kind.CHECK else 'Step'} {task.number} on {task.host or 'this machine'}"
    code = "" if entry.exit_code is None else f", exit code {entry.exit_code}"
    outcome = Texts().plain(_outcome_key(entry, run.purpose))
    return "\n".join(filter(None, [f"{head}: {outcome}{code}", entry.cause, entry.output[-600:]]))


def _wrong(run: Run) -> list[Entry]:
    return [entry for entry in run.entries if not entry.settled and entry.progress is not Progress.WAITING]


def _needs_no_undo(entry: Entry) -> bool:
    return entry.progress is Progress.MANUAL and entry.task.step.no_undo


def _foot(run: Run) -> str:
    texts = run.texts
    minutes, seconds = divmod(round(run.ended_at - run.started_at), 60)
    parts = [
        texts("runs.approved_by", people=escape(", ".join(run.approvers or (run.person,)))),
        texts("runs.took", time=f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"),
        texts("runs.cost", tokens=run.tokens, cost=f"{run.cost:.4f}") if run.tokens else texts("runs.no_cost"),
    ]
    return " ".join(parts)


def _outcome_key(entry: Entry, purpose: Purpose) -> str:
    if entry.progress not in (Progress.DONE, Progress.MANUAL):
        return f"runs.is_{entry.progress}"
    if entry.task.kind is Kind.CHECK:
        return f"runs.check_{entry.progress}"
    if purpose is Purpose.RUN:
        return "runs.is_done"
    if entry.progress is Progress.DONE and entry.task.changes is Changes.RELOAD:
        return "runs.reloaded"
    return "runs.undo_none" if _needs_no_undo(entry) else f"runs.{purpose}_{entry.progress}"
