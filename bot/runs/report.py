"""What people read about a run. All of it comes from the journal, none from a model."""

from collections.abc import Sequence

from bot.domain.chat import File
from bot.domain.markdown import Markdown, escape, fence
from bot.hosts.files.snapshots import Restored
from bot.i18n.texts import Texts
from bot.store.runs import Entry, Progress, Purpose, Run, Stage, Task

MESSAGE_CHARACTERS = 3000  # more goes in a file
CHECKLIST_LINES = 15
TITLE_CHARACTERS = 80
SUCCESS_LINES = 3  # of a command's output when all went well


def texts_of(run: Run) -> Texts:
    return Texts(run.language, run.address.platform)


def checklist(run: Run) -> str:
    texts, steps = texts_of(run), run.steps
    done = sum(entry.settled for entry in steps)
    at = run.current.position if run.current else len(steps)
    first = max(0, min(at - CHECKLIST_LINES // 2, len(steps) - CHECKLIST_LINES))
    head = texts(f"runs.checklist_{run.purpose}", slug=run.slug, done=done, total=len(steps))
    return "\n".join([head, "", *(f"- {line(entry, run, texts)}" for entry in steps[first : first + CHECKLIST_LINES])])


def receipt(run: Run) -> str:
    return _receipt(run, [block(entry, run, texts_of(run)) for entry in run.entries])


def receipt_message(run: Run) -> tuple[str, File | None]:
    """A long receipt goes as a file, with what went wrong in the message."""
    if len(run.receipt) <= MESSAGE_CHARACTERS:
        return run.receipt, None
    texts = texts_of(run)
    wrong = [entry for entry in run.entries if not entry.settled and entry.progress is not Progress.WAITING]
    done = sum(entry.progress is Progress.DONE for entry in run.steps)
    blocks = [texts("runs.in_file", done=done, total=len(run.steps))]
    blocks += [Markdown(block(entry, run, texts, brief=True)) for entry in wrong[:3]]
    return _receipt(run, blocks), File(f"{run.slug}-receipt.md", run.receipt)


def fitted(head: str, body: str, name: str) -> tuple[str, File | None]:
    """The message, and a file if the body is too long for it."""
    if len(body) <= MESSAGE_CHARACTERS:
        return f"{head}\n\n{body}".strip(), None
    return head, File(name, body)


def line(entry: Entry, run: Run | None, texts: Texts) -> Markdown:
    title = " ".join(entry.text.split())
    title = title if len(title) <= TITLE_CHARACTERS else title[: TITLE_CHARACTERS - 1] + "…"
    outcome = texts(_outcome_key(entry, run.purpose if run else Purpose.RUN))
    if entry.exit_code is not None:
        outcome = texts("runs.with_exit_code", outcome=outcome, code=entry.exit_code)
    if entry.host:
        title = texts("runs.on_host", text=title.removesuffix("."), host=entry.host)
    key = "runs.check_line" if entry.task is Task.CHECK else "runs.step_line"
    return texts(key, number=entry.number, text=title if entry.host else title.removesuffix("."), outcome=outcome)


def block(entry: Entry, run: Run | None, texts: Texts, *, brief: bool = False) -> str:
    output = entry.output[-600:] if brief else entry.output
    if entry.progress is Progress.DONE:
        output = "\n".join(output.splitlines()[-SUCCESS_LINES:])[-300:]
    parts = [line(entry, run, texts), "\n".join(entry.note.splitlines()[:2]) if brief else entry.note]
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
    entry = next((each for each in run.entries if not each.settled and each.progress is not Progress.WAITING), None)
    if run.stage is not Stage.FAILED or entry is None:
        return ""
    english = Texts()
    head = f"{'Check' if entry.task is Task.CHECK else 'Step'} {entry.number} on {entry.host or 'this machine'}"
    code = "" if entry.exit_code is None else f", exit code {entry.exit_code}"
    outcome = english.plain(_outcome_key(entry, run.purpose))
    return "\n".join(filter(None, [f"{head}: {outcome}{code}", entry.cause, entry.output[-600:]]))


def _receipt(run: Run, blocks: Sequence[str]) -> str:
    texts = texts_of(run)
    if run.purpose is Purpose.RUN:
        head = texts(f"runs.receipt_{run.stage}", slug=run.slug, revision=run.revision)
    else:
        whole = run.stage in (Stage.DONE, Stage.UNDONE)
        head = texts(f"runs.receipt_{run.purpose}" if whole else "runs.receipt_undo_unfinished", slug=run.slug)
    minutes, seconds = divmod(round(run.ended_at - run.started_at), 60)
    foot = [
        texts("runs.approved_by", people=escape(", ".join(run.approvers or (run.person,)))),
        texts("runs.took", time=f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"),
        texts("runs.cost", tokens=run.tokens, cost=f"{run.cost:.4f}") if run.tokens else texts("runs.no_cost"),
    ]
    return "\n\n".join([head, *blocks, " ".join(foot)])


def _outcome_key(entry: Entry, purpose: Purpose) -> str:
    if entry.task is Task.CHECK and entry.progress in (Progress.DONE, Progress.MANUAL):
        return f"runs.check_{entry.progress}"
    if purpose is not Purpose.RUN and entry.progress in (Progress.DONE, Progress.MANUAL):
        return f"runs.{purpose}_{entry.progress}"
    return f"runs.is_{entry.progress}"
