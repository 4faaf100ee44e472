"""The approval card. It is built from the spec, so it shows what would run and nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import MappingProxyType

from bot.domain.chat import File
from bot.domain.markdown import Markdown, code, escape, fence, paragraphs, utf16_length
from bot.domain.problem import Phrase
from bot.i18n.texts import Texts
from bot.plans.format.characters import visible
from bot.plans.format.plan import Command, Edit, Step, Write
from bot.plans.format.render import diff_lines
from bot.policy.risks import Risk, command_risks, path_risks
from bot.runs.spec import Changes, Spec, Task

# In UTF-16 units, as Telegram counts. One message holds 4,096.
LENGTH = 3300
_TITLE, _CONTEXT, _PLACES, _FINDINGS, _DIFFERENCE, _NOTES = 120, 300, 450, 500, 600, 350


@dataclass(frozen=True)
class Card:
    text: Markdown
    file: File | None  # the whole plan, when the text could not hold it


def card(
    spec: Spec,
    texts: Texts,
    revision: int,
    path: str,
    previous_text: str = "",
    levels: Mapping[str, Phrase] = MappingProxyType({}),
    findings: Sequence[Phrase] = (),
) -> Card:
    light = len(spec.steps) == 1
    head = [
        texts("plans.card_title", title=_clipped(spec.title, _TITLE), revision=revision),
        "" if light else _lines_within(_places(spec, texts), _PLACES, texts),
        _risk_summary(spec, texts, light),
        _lines_within([_finding(finding, texts) for finding in findings], _FINDINGS, texts),
        _difference(previous_text, spec.text, texts),
        "" if light else escape(_clipped(spec.context, _CONTEXT)),
    ]
    body, checks = [step_text(task, texts) for task in spec.steps], [check_text(task, texts) for task in spec.checks]
    body += [_lines(texts("plans.card_checks"), checks[0]), *checks[1:]] if checks else []
    notes = _lines_within(_notes(spec, levels, texts), _NOTES, texts)
    question = texts("plans.card_light_question" if light else "plans.card_question", path=path)
    whole = paragraphs(*head, *body, notes, question)
    if utf16_length(whole) <= LENGTH:
        return Card(whole, None)
    attached = texts("plans.card_attached")
    shown = _first_within(body, LENGTH - utf16_length(paragraphs(*head, attached, notes, question)))
    name = PurePosixPath(path).name or f"{spec.slug}.md"
    return Card(paragraphs(*head, *shown, attached, notes, question), File(name, spec.text))


def step_text(task: Task, texts: Texts) -> Markdown:
    step, place = task.step, _place(task.host, texts)
    match step.action:
        case Command(command):
            action = [texts("plans.card_command", place=place), fence(command + "\n", "sh")]
        case Edit(path, old, new):
            lines = "\n".join(diff_lines(old, new))
            action = [texts("plans.card_edit", place=place, path=path), fence(lines, "diff")]
        case Write(path, ""):
            action = [texts("plans.card_write_empty", place=place, path=path)]
        case Write(path, content):
            action = [texts("plans.card_write", place=place, path=path), fence(content.replace("\r\n", "\n"))]
        case None:
            action = [texts("plans.card_open", place=place)]
    undo = [texts("plans.card_undo"), fence(step.undo + "\n", "sh")] if step.undo else []
    undo += [] if step.undo_strict else [texts("plans.card_not_strict")]
    heading = f"**{task.number}.** {escape(_one_line(step.text))}".rstrip()
    return _lines(heading, _flags(_step_risks(step), texts), *_settings(step, texts), *action, *undo)


def check_text(task: Task, texts: Texts) -> Markdown:
    line = f"• {escape(_one_line(task.step.text))}".rstrip()
    if not task.command:
        return _lines(f"{line} {texts('plans.card_unchecked')}")
    flags = _flags(_step_risks(task.step), texts), texts("plans.card_may_write") if task.may_write else ""
    place = texts("plans.card_command", place=_place(task.host, texts))
    return _lines(line, *flags, *_settings(task.step, texts), place, fence(task.command + "\n", "sh"))


def _settings(step: Step, texts: Texts) -> list[str]:
    """Whatever makes the step differ from what its command or content alone would suggest."""
    said = {
        "plans.card_not_strict": not step.strict,
        "plans.card_reload": step.reload,
        "plans.card_undo_none": step.no_undo,
    }
    lines: list[str] = [texts(key) for key, holds in said.items() if holds]
    lines += [texts("plans.card_timeout", seconds=step.timeout)] if step.timeout else []
    if isinstance(file := step.action, Write | Edit):
        content = file.content if isinstance(file, Write) else ""
        attributes = {
            "eol": file.eol or ("crlf" if "\r\n" in content else ""),
            "final-newline": "no" if content and not content.endswith("\n") else "",
            "mode": "" if file.mode is None else f"{file.mode:04o}",
            "owner": file.owner,
        }
        lines.append(" ".join(code(f"{name}={value}") for name, value in attributes.items() if value))
    return lines


def _places(spec: Spec, texts: Texts) -> list[str]:
    """What changes where, a line for each host."""
    lines: list[str] = []
    for host in dict.fromkeys(task.host for task in spec.steps):
        actions = [task.step.action for task in spec.steps if task.host == host]
        paths = list(dict.fromkeys(action.path for action in actions if isinstance(action, Edit | Write)))
        parts = [code(_clipped(path, 80)) for path in paths] if len(paths) <= 3 else []
        counts = {
            "plans.card_files": 0 if parts else len(paths),
            "plans.card_commands": sum(isinstance(action, Command) for action in actions),
            "plans.card_open_steps": actions.count(None),
        }
        parts += [texts(key, count=count) for key, count in counts.items() if count]
        lines.append(texts("plans.card_changes", place=_place(host, texts), changes=Markdown(", ".join(parts))))
    return lines


def _risk_summary(spec: Spec, texts: Texts, light: bool) -> str:
    """Every risk, whether or not its step fits on the card."""
    found = {risk for task in spec.tasks for risk in _step_risks(task.step)}
    lockout = texts("plans.card_lockout") if any(risk.locks_out for risk in found) else ""
    return _lines(_flags(found, texts), lockout) if found else "" if light else texts("plans.card_no_risk")


def _step_risks(step: Step) -> set[Risk]:
    risks = {risk for command in (step.undo, step.command) if command for risk in command_risks(command)}
    return risks | set(path_risks(step.action.path)) if isinstance(step.action, Edit | Write) else risks


def _flags(risks: Iterable[Risk], texts: Texts) -> str:
    named = ", ".join(texts.tell(risk.phrase) for risk in sorted(risks, key=list(Risk).index))
    return named and texts("plans.card_risk", risks=Markdown(named))


def _finding(finding: Phrase, texts: Texts) -> str:
    line = texts("plans.card_finding", finding=finding)
    short = _clipped(texts.tell_plain(finding), _FINDINGS // 3)
    return line if utf16_length(line) <= _FINDINGS // 2 else texts("plans.card_finding", finding=short)


def _notes(spec: Spec, levels: Mapping[str, Phrase], texts: Texts) -> list[str]:
    steps = spec.steps
    numbers = {
        "plans.card_writing_checks": [task.number for task in spec.checks if task.may_write],
        "plans.card_no_undo": [task.number for task in steps if _lasts(task)],
        "plans.card_no_rehearsal": [task.number for task in steps if not task.path and len(steps) > 1],
    }
    notes: list[str] = [texts(key, count=len(each), steps=_ranges(each)) for key, each in numbers.items() if each]
    return notes + [texts("plans.card_level", place=_place(host, texts), level=level) for host, level in levels.items()]


def _lasts(task: Task) -> bool:
    """Whether the step may change something that neither a snapshot nor a command brings back."""
    return task.changes is Changes.ANYTHING and not (task.undo_command or task.step.no_undo)


def _difference(previous: str, text: str, texts: Texts) -> str:
    compared = diff_lines(visible(previous), visible(text)) if previous else []
    lines = [_clipped_line(line) for line in compared if not line.startswith(" ")]
    shown = _first_within(lines, _DIFFERENCE)
    more = texts("plans.card_more", count=len(lines) - len(shown)) if len(shown) < len(lines) else ""
    return _lines(texts("plans.card_changed"), fence("\n".join(shown), "diff"), more) if lines else ""


def _place(host: str, texts: Texts) -> Markdown:
    return texts("plans.card_on_host", host=host) if host else texts("plans.card_here")


def _ranges(numbers: list[int]) -> str:
    starts = [number for number in numbers if number - 1 not in numbers]
    ends = [number for number in numbers if number + 1 not in numbers]
    spans = (str(start) if start == end else f"{start}–{end}" for start, end in zip(starts, ends, strict=True))
    return _clipped(", ".join(spans), 100)


def _lines_within(lines: list[str], room: int, texts: Texts) -> str:
    shown = _first_within(lines, room)
    return _lines(*shown, texts("plans.card_more", count=len(lines) - len(shown)) if len(shown) < len(lines) else "")


def _first_within(parts: Sequence[str], room: int) -> Sequence[str]:
    for index, part in enumerate(parts):
        if (room := room - utf16_length(part) - 2) < 0:
            return parts[:index]
    return parts


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _clipped(text: str, length: int) -> str:
    line = _one_line(text)
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def _clipped_line(line: str) -> str:
    return line if len(line) <= _DIFFERENCE // 3 else line[: _DIFFERENCE // 3] + "…"


def _lines(*lines: str) -> Markdown:
    return Markdown("\n".join(filter(None, lines)))
