"""Writing a plan file, with proof that it reads back as the same actions."""

import itertools
import re
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from bot.domain.problem import Problem
from bot.plans.folder import read_plan_file
from bot.plans.format.characters import as_item, as_paragraphs, hidden_character, normalised, visible
from bot.plans.format.fences import with_its_endings
from bot.plans.format.outline import HEADINGS
from bot.plans.format.parameters import as_lines
from bot.plans.format.parse import parse
from bot.plans.format.plan import Action, Command, Copy, Edit, Plan, Reboot, Step, Write

if TYPE_CHECKING:
    from jinja2 import Template


_TEMPLATE = Path("templates/plan.md.j2")
_LONGEST_ALIGNED = 500  # lines between the first change and the last; aligning them is quadratic


def render(plan: Plan, *, workspace: Path, headings: str = "cs") -> str:
    steps = (
        replace(step, action=with_its_endings(step.action)) if isinstance(step.action, Write) else step
        for step in plan.steps
    )
    plan = replace(plan, steps=tuple(steps))
    _refuse_hidden(plan)
    override = workspace / _TEMPLATE
    source = read_plan_file(override if override.is_file() else Path(__file__).parent / _TEMPLATE)
    values = {
        "title": as_paragraphs(" ".join(visible(plan.title).split())),
        "headings": HEADINGS.get(headings, HEADINGS["en"]),
        "context": as_paragraphs(plan.context),
        "dependencies": _declarations(plan),
        "steps": [_item(f"{number}. ", step) for number, step in enumerate(plan.steps, 1)],
        "checks": [_item("- ", check.as_step) for check in plan.checks],
    }
    try:
        text = _compiled(normalised(source)).render(values)
    except Exception as error:  # a workspace's template can raise anything
        raise Problem("plans.bad_template", path=str(override), reason=str(error)) from None
    if _actions(parse(text)) != _actions(plan):
        if override.is_file():
            raise Problem("plans.template_alters", path=str(override))
        raise Problem("plans.not_writable")
    return text


@lru_cache(maxsize=4)
def _compiled(source: str) -> "Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return sandbox.from_string(source)


def _actions(plan: Plan) -> object:
    steps, checks = ([replace(item, text="") for item in items] for items in (plan.steps, plan.checks))
    return steps, checks, list(plan.dependencies), list(plan.parameters)


def _refuse_hidden(plan: Plan) -> None:
    """The parser would too, but by a line of a file that the plan's writer has not seen."""
    for step in (*plan.steps, *(check.as_step for check in plan.checks)):
        exact, content = [step.host, step.via, step.undo, step.unless], ""
        match step.action:
            case Command(command):
                exact.append(command)
            case Write(path, written, eol):
                exact, content = [*exact, path], written.replace("\r\n", "\n") if eol else written
            case Edit(path, old, new):
                exact, content = [*exact, path], f"{old}\n{new}"
            case Copy(path, source):
                exact += [path, source]
        if hidden := hidden_character("\n".join(exact)) or hidden_character(content, odd_spaces=True):
            raise Problem("plans.hidden_in_step", step=visible(step.text)[:60], character=hidden[1])


def _item(marker: str, step: Step) -> str:
    lines = as_item(step.text).split("\n")
    place = {"host": step.host, "via": step.via, "waves": step.waves, "pause": step.pause, "save": step.save}
    place |= {"wait": str(step.wait or ""), "timeout": "" if step.timeout is None else str(step.timeout)}
    place |= {"strict": "" if step.strict else "no", "undo": "none" if step.no_undo else ""}
    of_undo = {"host": step.host, "via": step.via, "strict": "" if step.undo_strict else "no"}
    (place if isinstance(step.action, Command) or not step.undo else of_undo)["reload"] = "yes" if step.reload else ""
    if step.action:
        lines += _action(step.action, place)
    elif any(place.values()):
        lines.append(f"`{_attributes(place).strip()}`")
    if step.unless:
        lines += _fence("sh unless", {}, step.unless.split("\n"))
    if step.undo:
        lines += _fence("sh undo", of_undo, step.undo.split("\n"))
    return "\n".join([(marker + lines[0]).rstrip(), *(line and " " * len(marker) + line for line in lines[1:])])


def _action(action: Action, place: dict[str, str]) -> list[str]:
    if isinstance(action, Command):
        return _fence("sh", place, action.command.split("\n"))
    if isinstance(action, Reboot):
        return _fence("reboot", place, [])
    mode = "" if action.mode is None else f"{action.mode:04o}"
    attributes = {"host": "", "path": action.path} | place | {"mode": mode, "owner": action.owner}
    if isinstance(action, Copy):
        source = f"{action.source_host}:{action.source}" if action.source_host else action.source
        return _fence("copy", {"from": source} | attributes, [])
    attributes["eol"] = action.eol
    if isinstance(action, Edit):
        return _fence("diff", attributes, diff_lines(action.old, action.new))
    content = action.content.replace("\r\n", "\n")
    attributes["final-newline"] = "no" if content and not content.endswith("\n") else ""
    return _fence("file", attributes, content.removesuffix("\n").split("\n") if content else [])


def _declarations(plan: Plan) -> str:
    fences = [_fence("params", {}, as_lines(plan.parameters))] if plan.parameters else []
    groups = itertools.groupby(plan.dependencies, lambda dependency: dependency.host)
    fences += [_fence("depends", {"host": host}, [dependency.path for dependency in group]) for host, group in groups]
    return "\n".join(itertools.chain.from_iterable(fences))


def _fence(language: str, attributes: dict[str, str], body: list[str]) -> list[str]:
    info = language + _attributes(attributes)
    mark = "~" if "`" in info else "`"  # Markdown allows no backtick after an opening row of them
    longest = max(map(len, re.findall(f"{mark}+", "\n".join(body))), default=0)
    marks = mark * max(3, longest + 1)
    return [marks + info, *body, marks]


def _attributes(attributes: dict[str, str]) -> str:
    return "".join(f" {name}={_quoted(value)}" for name, value in attributes.items() if value)


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[\w./~@:+,%{}-]+", value) else '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'


def diff_lines(before: str, after: str) -> list[str]:
    """Each line starts with " ", "-" or "+". An empty text has no lines."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    middle = _aligned(old[head : len(old) - tail], new[head : len(new) - tail])
    return [*_marked(" ", old[:head]), *middle, *_marked(" ", old[len(old) - tail :])]


def _shared_start(old: list[str], new: list[str]) -> int:
    shortest = min(len(old), len(new))
    return next((index for index in range(shortest) if old[index] != new[index]), shortest)


def _aligned(old: list[str], new: list[str]) -> list[str]:
    if max(len(old), len(new)) > _LONGEST_ALIGNED:
        return _marked("-", old) + _marked("+", new)
    lines = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            lines += _marked(" ", old[old_start:old_end])
        else:
            lines += _marked("-", old[old_start:old_end]) + _marked("+", new[new_start:new_end])
    return lines


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line for line in lines]
