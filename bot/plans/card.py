"""The approval card. It is built from the parsed file, so it shows what would run and nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import MappingProxyType

from bot.domain.chat import File
from bot.domain.markdown import Markdown, code, escape, fence
from bot.domain.problem import Phrase
from bot.i18n.texts import Texts
from bot.plans.format.characters import visible
from bot.plans.format.difference import diff_lines
from bot.plans.format.plan import Check, Command, Edit, Plan, Step, Write
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import load_rules
from bot.policy.risks import Risk, command_risks, path_risks

# In UTF-16 units, as Telegram counts. One message holds 4,096.
LENGTH = 3300
_TITLE, _CONTEXT, _PLACES, _FINDINGS, _DIFFERENCE, _NOTES = 120, 300, 450, 500, 600, 350


@dataclass(frozen=True)
class Card:
    text: Markdown
    file: File | None  # the whole plan, when the text could not hold it


def card(
    plan: Plan,
    texts: Texts,
    *,
    slug: str,
    revision: int,
    path: str,
    text: str,
    previous_text: str = "",
    levels: Mapping[str, Phrase] = MappingProxyType({}),
    findings: Sequence[Phrase] = (),
) -> Card:
    light = len(plan.steps) == 1
    head = [
        texts("plans.card_title", title=_clipped(plan.title, _TITLE), revision=revision),
        "" if light else _lines_within(_places(plan, texts), _PLACES, texts),
        _risk_summary(plan, texts, light),
        _lines_within([_finding(finding, texts) for finding in findings], _FINDINGS, texts),
        _difference(previous_text, text, texts),
        "" if light else escape(_clipped(plan.context, _CONTEXT)),
    ]
    body = [step_text(number, step, texts) for number, step in enumerate(plan.steps, 1)]
    body += [_check_text(check, texts, first=not index) for index, check in enumerate(plan.checks)]
    notes = _lines_within(_notes(plan, levels, texts), _NOTES, texts)
    question = texts("plans.card_light_question" if light else "plans.card_question", path=path)
    whole = _paragraphs(*head, *body, notes, question)
    if _length(whole) <= LENGTH:
        return Card(whole, None)
    attached = texts("plans.card_attached")
    shown = _first_within(body, LENGTH - _length(_paragraphs(*head, attached, notes, question)))
    name = PurePosixPath(path).name or f"{slug}.md"
    return Card(_paragraphs(*head, *shown, attached, notes, question), File(name, text))


def step_text(number: int, step: Step, texts: Texts) -> Markdown:
    place = _place(step.host, texts)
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
    timeout = texts("plans.card_timeout", seconds=step.timeout) if step.timeout else ""
    undo = [texts("plans.card_undo"), fence(step.undo + "\n", "sh")] if step.undo else []
    heading = f"**{number}.** {escape(_one_line(step.text))}".rstrip()
    return _lines(heading, _flags(_step_risks(step), texts), timeout, *action, *undo)


def _check_text(check: Check, texts: Texts, first: bool) -> Markdown:
    heading = texts("plans.card_checks") if first else ""
    line = f"• {escape(_one_line(check.text))}".rstrip()
    if not check.command:
        return _lines(heading, f"{line} {texts('plans.card_unchecked')}")
    place = texts("plans.card_command", place=_place(check.host, texts))
    return _lines(heading, line, _flags(command_risks(check.command), texts), place, fence(check.command + "\n", "sh"))


def _places(plan: Plan, texts: Texts) -> list[str]:
    """What changes where, a line for each host."""
    lines: list[str] = []
    for host in dict.fromkeys(step.host for step in plan.steps):
        actions = [step.action for step in plan.steps if step.host == host]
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


def _risk_summary(plan: Plan, texts: Texts, light: bool) -> str:
    """Every risk, whether or not its step fits on the card."""
    found = {risk for step in plan.steps for risk in _step_risks(step)}
    found |= {risk for check in plan.checks if check.command for risk in command_risks(check.command)}
    if not found:
        return "" if light else texts("plans.card_no_risk")
    lockout = texts("plans.card_lockout") if any(risk.locks_out for risk in found) else ""
    return _lines(_flags(found, texts), lockout)


def _step_risks(step: Step) -> set[Risk]:
    commands = [step.undo, step.action.command if isinstance(step.action, Command) else ""]
    risks = {risk for command in commands if command for risk in command_risks(command)}
    return risks | set(path_risks(step.action.path)) if isinstance(step.action, Edit | Write) else risks


def _flags(risks: Iterable[Risk], texts: Texts) -> str:
    named = ", ".join(texts.tell(risk.phrase) for risk in sorted(risks, key=list(Risk).index))
    return named and texts("plans.card_risk", risks=Markdown(named))


def _finding(finding: Phrase, texts: Texts) -> str:
    line = texts("plans.card_finding", finding=finding)
    short = _clipped(texts.tell_plain(finding), _FINDINGS // 3)
    return line if _length(line) <= _FINDINGS // 2 else texts("plans.card_finding", finding=short)


def _notes(plan: Plan, levels: Mapping[str, Phrase], texts: Texts) -> list[str]:
    numbered = list(enumerate(plan.steps, 1))
    unrehearsed = [number for number, step in numbered if not isinstance(step.action, Edit | Write)]
    lasting = [number for number, step in numbered if not step.undo and _may_change(step)]
    numbers = {"plans.card_no_undo": lasting, "plans.card_no_rehearsal": unrehearsed if len(numbered) > 1 else []}
    notes: list[str] = [texts(key, count=len(steps), steps=_ranges(steps)) for key, steps in numbers.items() if steps]
    return notes + [texts("plans.card_level", place=_place(host, texts), level=level) for host, level in levels.items()]


def _may_change(step: Step) -> bool:
    """Whether the step may change something that no snapshot brings back."""
    if isinstance(step.action, Command):
        return not classify(step.action.command, load_rules()).read_only
    return step.action is None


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
        if (room := room - _length(part) - 2) < 0:
            return parts[:index]
    return parts


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", errors="replace")) // 2


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _clipped(text: str, length: int) -> str:
    line = _one_line(text)
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def _clipped_line(line: str) -> str:
    return line if len(line) <= _DIFFERENCE // 3 else line[: _DIFFERENCE // 3] + "…"


def _lines(*lines: str) -> Markdown:
    return Markdown("\n".join(filter(None, lines)))


def _paragraphs(*paragraphs: str) -> Markdown:
    return Markdown("\n\n".join(filter(None, paragraphs)))
