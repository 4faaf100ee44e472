"""The approval card. It is built from the spec, so it shows what would run and nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import MappingProxyType

from bot.domain.chat import File
from bot.domain.markdown import Markdown, code, escape, fence, paragraphs, utf16_length
from bot.domain.problem import Phrase
from bot.hosts.files.snapshots import label
from bot.i18n.texts import Texts
from bot.plans.format.characters import visible
from bot.plans.format.plan import Command, Copy, Edit, Reboot, Step, Write
from bot.plans.format.render import diff_lines
from bot.policy.risks import Risk
from bot.runs import card_hosts
from bot.runs.report import ranges
from bot.runs.spec import Changes, Kind, Spec, Task

# In UTF-16 units, as Telegram counts. One message holds 4,096.
LENGTH = 3300
_TITLE, _CONTEXT, _PLACES, _FINDINGS, _DIFFERENCE, _NOTES, _VALUES = 120, 500, 400, 450, 600, 300, 450
_AT_A_GLANCE = 3  # steps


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
    covered_before: Mapping[str, str] = MappingProxyType({}),
    reviser: str = "",
    was_asked_for: bool = True,
) -> Card:
    light, values, places = len(spec.steps) == 1, card_hosts.value_lines(spec, texts), _places(spec, texts)
    if changed := [name for name, value in spec.covered.items() if covered_before.get(name, value) != value]:
        was, now = (
            card_hosts.as_lines({name: each[name] for name in changed}) for each in (covered_before, spec.covered)
        )
        difference = _difference(f"{was}\n{previous_text or spec.text}", f"{now}\n{spec.text}", texts)
    else:
        difference = _difference(previous_text, spec.text, texts)
    head = [
        _title(spec, revision, reviser, texts),
        escape(_clipped(spec.context, _CONTEXT)),
        _lines("" if light else _risk_summary(spec, texts), _lockout(spec, texts)),
        _lines_within([_finding(finding, texts) for finding in findings], _FINDINGS, texts),
        difference,
        _lines(texts("rollouts.card_values"), _lines_within(values, _VALUES, texts)) if values else "",
        _lines_within(places, _PLACES, texts) if places[1:] or len(_steps(spec)) > _AT_A_GLANCE else "",
    ]
    heads = {each.steps[0]: _lines(*card_hosts.stage_lines(each, texts)) for each in spec.stages if each.is_rollout}
    body = [part for task in _steps(spec) for part in (heads.get(task.number), step_text(task, texts)) if part]
    checks = [check_text(task, texts) for task in spec.outline if task.kind is Kind.CHECK]
    body += [_lines(texts("plans.card_checks"), checks[0]), *checks[1:]] if checks else []
    notes = _lines_within(_notes(spec, levels, texts), _NOTES, texts)
    question = texts("plans.card_light_question" if light and was_asked_for else "plans.card_question", path=path)
    whole = paragraphs(*head, *body, notes, question)
    abridged = card_hosts.is_abridged(spec) or len(_first_within(values, _VALUES)) < len(values)
    if utf16_length(whole) <= LENGTH and not abridged:
        return Card(whole, None)
    attached = texts("plans.card_attached")
    shown = _first_within(body, LENGTH - utf16_length(paragraphs(*head, attached, notes, question)))
    name = PurePosixPath(path).name or f"{spec.slug}.md"
    hosts = f"\n{fence(card_hosts.as_lines(spec.covered), 'text')}\n" if spec.groups or spec.variables else ""
    return Card(paragraphs(*head, *shown, attached, notes, question), File(name, spec.text + hosts))


def step_text(task: Task, texts: Texts) -> Markdown:
    step, place = task.step, _place_of(task, texts)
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
        case Copy(path, source, source_host):
            action = [texts("rollouts.card_copy", place=place, source=label(source_host, source), path=path)]
        case Reboot():
            action = [texts("rollouts.card_reboot", place=place)]
        case None:
            action = [texts("plans.card_open", place=place)]
    action += [texts("rollouts.card_unless"), fence(step.unless + "\n", "sh")] if step.unless else []
    undo = [texts("plans.card_undo"), fence(step.undo + "\n", "sh")] if step.undo else []
    undo += [] if step.undo_strict else [texts("plans.card_not_strict")]
    heading = f"**{task.number}.** {escape(_one_line(step.text))}".rstrip()
    return _lines(heading, _flags(task.risks, texts), *_settings(step, texts), *action, *undo)


def check_text(task: Task, texts: Texts) -> Markdown:
    line = f"• {escape(_one_line(task.step.text))}".rstrip()
    if not task.command:
        return _lines(f"{line} {texts('plans.card_unchecked')}")
    flags = _flags(task.risks, texts), texts("plans.card_may_write") if task.may_write else ""
    place = _place_of(task, texts)
    place = texts("plans.card_command", place=texts("rollouts.card_gate", place=place) if task.stage else place)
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
    lines += [texts("rollouts.card_wait", seconds=step.wait)] if step.wait else []
    lines += [texts("rollouts.card_save", name=step.save)] if step.save else []
    if isinstance(file := step.action, Write | Edit | Copy):
        content = file.content if isinstance(file, Write) else ""
        attributes = {
            "eol": getattr(file, "eol", "") or ("crlf" if "\r\n" in content else ""),
            "final-newline": "no" if content and not content.endswith("\n") else "",
            "mode": "" if file.mode is None else f"{file.mode:04o}",
            "owner": file.owner,
        }
        lines.append(" ".join(code(f"{name}={value}") for name, value in attributes.items() if value))
    return lines


def _places(spec: Spec, texts: Texts) -> list[str]:
    """What changes where, a line for each host."""
    lines: list[str] = []
    by_host: dict[str, list[Step]] = {}
    for task in _steps(spec):
        by_host.setdefault(task.step.via or task.host, []).append(task.step)
    for host, steps in by_host.items():
        actions, paths = [step.action for step in steps], list(dict.fromkeys(step.path for step in steps if step.path))
        parts = [code(_clipped(path, 80)) for path in paths] if len(paths) <= 3 else []
        counts = {
            "plans.card_files": 0 if parts else len(paths),
            "plans.card_commands": sum(isinstance(action, Command | Reboot) for action in actions),
            "plans.card_open_steps": actions.count(None),
        }
        parts += [texts(key, count=count) for key, count in counts.items() if count]
        lines.append(texts("plans.card_changes", place=_place(host, texts), changes=Markdown(", ".join(parts))))
    return lines


def _title(spec: Spec, revision: int, reviser: str, texts: Texts) -> str:
    title = _clipped(spec.title, _TITLE)
    if reviser:
        return texts("plans.card_title_by", title=title, revision=revision, name=reviser)
    return texts("plans.card_title", title=title, revision=revision) if revision > 1 else f"**{escape(title)}**"


def _risk_summary(spec: Spec, texts: Texts) -> str:
    """Every risk, whether or not its step fits on the card."""
    return _flags({risk for task in spec.outline for risk in task.risks}, texts)


def _lockout(spec: Spec, texts: Texts) -> str:
    return texts("plans.card_lockout") if any(risk.locks_out for task in spec.outline for risk in task.risks) else ""


def _steps(spec: Spec) -> list[Task]:
    return [task for task in spec.outline if task.kind is not Kind.CHECK]


def _flags(risks: Iterable[Risk], texts: Texts) -> str:
    named = ", ".join(texts.tell(risk.phrase) for risk in sorted(risks, key=list(Risk).index))
    return named and texts("plans.card_risk", risks=Markdown(named))


def _finding(finding: Phrase, texts: Texts) -> str:
    line = texts("plans.card_finding", finding=finding)
    short = _clipped(texts.tell_plain(finding), _FINDINGS // 3)
    return line if utf16_length(line) <= _FINDINGS // 2 else texts("plans.card_finding", finding=short)


def _notes(spec: Spec, levels: Mapping[str, Phrase], texts: Texts) -> list[str]:
    steps = _steps(spec)
    numbers = {
        "plans.card_writing_checks": [task.number for task in spec.outline[len(steps) :] if task.may_write],
        "plans.card_no_undo": [task.number for task in steps if _lasts(task)],
    }
    notes: list[str] = [
        texts(key, count=len(each), steps=_clipped(ranges(each), 100)) for key, each in numbers.items() if each
    ]
    return notes + [texts("plans.card_level", place=_place(host, texts), level=level) for host, level in levels.items()]


def _lasts(task: Task) -> bool:
    """Whether the step may change something that neither a snapshot nor a command brings back."""
    return (
        task.changes is Changes.ANYTHING
        and task.kind is not Kind.REBOOT
        and not (task.undo_command or task.step.no_undo)
    )


def _difference(previous: str, text: str, texts: Texts) -> str:
    """What went and what came, apart: a plan holds diffs, and a diff of a diff can't be read."""
    compared = diff_lines(visible(previous), visible(text)) if previous else []
    parts: list[str] = []
    for sign, key in (("-", "plans.card_before"), ("+", "plans.card_now")):
        lines = [_clipped_line(line[1:].strip().removeprefix("+")) for line in compared if line.startswith(sign)]
        lines = [line for line in lines if line.strip("`~")]
        shown = _first_within(lines, _DIFFERENCE // 2)
        parts += [texts(key), fence("\n".join(shown))] if lines else []
        parts += [texts("plans.card_more", count=len(lines) - len(shown))] if lines[len(shown) :] else []
    return _lines(*parts)


def _place(host: str, texts: Texts) -> Markdown:
    return texts("plans.card_on_host", host=_clipped(host, 80)) if host else texts("plans.card_here")


def _place_of(task: Task, texts: Texts) -> Markdown:
    """`task` is one of a spec's outline, or of its tasks."""
    via = task.step.via
    if via:
        return (
            texts("rollouts.card_via", via=via)
            if task.stage
            else texts("rollouts.card_via_one", via=via, host=task.subject or "local")
        )
    return texts("rollouts.card_each") if task.stage and task.kind is not Kind.CHECK else _place(task.host, texts)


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
