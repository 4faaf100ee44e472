"""Reading a plan file. Whatever looks as if it should run either becomes an action or is an error."""

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from bot.domain.markdown import fence as fenced
from bot.domain.problem import Problem
from bot.plans.folder import MAX_BYTES
from bot.plans.format import alert_rules, fences, parameters
from bot.plans.format.blocks import ITEM, Block, Fence, Text, blocks
from bot.plans.format.characters import SETTINGS_LINE, normalised, unescaped
from bot.plans.format.fences import Kind
from bot.plans.format.outline import Item, Section, items_of, sections_of
from bot.plans.format.plan import Action, Check, Command, Dependency, Parameter, Plan, Reboot, Step

MAX_LINES = 20_000
Placed = TypeVar("Placed", Step, Check)


def parse(text: str) -> Plan:
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        raise Problem("plans.too_big", limit=MAX_BYTES // 1000)
    text = normalised(text)
    if text.count("\n") > MAX_LINES:
        raise Problem("plans.too_long", limit=MAX_LINES)
    found = blocks(text)
    try:
        plain = _plan(found, plain=True)
    except Problem:
        return _plan(found, plain=False)
    # A guess at what the writer means may find more steps, but never change or refuse what the plain reading runs.
    with suppress(Problem):
        guessed = _plan(found, plain=False)
        remaining = iter(_effects(guessed))
        if all(effect in remaining for effect in _effects(plain)):
            return guessed
    return plain


def _effects(plan: Plan) -> list[Step | Check]:
    """Without their words, the steps and checks that are more than words."""
    bare = (replace(item, text="") for items in (plan.steps, plan.checks) for item in items)
    return [item for item in bare if item not in (Step(""), Check(""))]


def _plan(found: list[Block], *, plain: bool) -> Plan:
    relied_on = {block.line: block for block in found if isinstance(block, Fence) and _kind(block) is Kind.DEPENDS}
    declaring, declared = parameters.block_of(found)
    rest = [block for block in found if block.line not in relied_on and block is not declaring]
    title, sections, unclear = sections_of([block for block in rest if not alert_rules.is_block(block)], plain)
    before_steps, steps = items_of(sections[Section.STEPS], plain)
    before_checks, checks = items_of(sections[Section.CHECKS], plain)
    context = _context([*sections[Section.CONTEXT], *before_steps])
    if not steps:
        raise Problem("plans.no_steps", line=sections[Section.STEPS][0].line if sections[Section.STEPS] else title.line)
    remark = _context(before_checks)
    return Plan(
        " ".join(unescaped(title.text).split()),
        context,
        tuple(_placed(_step(item), declared) for item in steps),
        (*([Check(remark)] if remark else []), *(_placed(_check(item), declared) for item in checks)),
        tuple(dependency for fence in relied_on.values() for dependency in _dependencies(fence)),
        tuple(unclear),
        declared,
        alert_rules.lines_of(found),
    )


def _placed(item: Placed, declared: tuple[Parameter, ...]) -> Placed:
    return replace(item, host=parameters.in_host(item.host, declared), via=parameters.in_host(item.via, declared))


def _kind(fence: Fence) -> Kind:
    return fences.label_of(fence).kind


def _context(section: list[Block]) -> str:
    lines: list[str] = []
    for block in section:
        if isinstance(block, Fence) and _kind(block) not in (Kind.QUOTE, Kind.OTHER):
            raise Problem("plans.outside_step", line=block.line)
        if isinstance(block, Fence):
            lines.append(fenced("\n".join(block.body), block.info))
        else:
            lines.append(" " * block.indent + block.text if isinstance(block, Text) else block.text)
    return unescaped("\n".join(lines))


def _step(item: Item, is_check: bool = False) -> Step:
    text, parts = _words(item), _parts(item)
    action_fence, undo_fence = parts.get("action"), parts.get("undo")
    action = _action(action_fence) if action_fence else None
    if not (text or action):
        raise Problem("plans.empty", line=item.line)
    settings = _settings(item, action_fence, may_lack_undo=not (undo_fence or is_check))
    host = settings.get("host", "")
    of_undo = fences.label_of(undo_fence).attributes if undo_fence else {}
    if undo_fence and (undo_host := of_undo.get("host", host)) != host:
        if action or host:
            raise Problem("plans.conflict", line=undo_fence.line)
        host = undo_host
    line = action_fence.line if action_fence else item.line
    reloads, no_undo = {settings.get("reload"), of_undo.get("reload")}, "undo" in settings
    if reloads == {"yes", "no"}:
        raise Problem("plans.contradiction", line=line, first="reload=yes", second="reload=no")
    if no_undo and (undo_fence or "yes" in reloads):
        raise Problem(
            "plans.contradiction", line=line, first="undo=none", second="sh undo" if undo_fence else "reload=yes"
        )
    if "yes" in reloads and not (undo_fence or isinstance(action, Command)):
        raise Problem("plans.nothing_to_reload", line=line)
    undo = fences.command_of(undo_fence) if undo_fence else ""
    seconds = fences.seconds_of(settings["timeout"], line) if "timeout" in settings else None
    strict, undo_strict = (each.get("strict") != "no" for each in (settings, of_undo))
    step = Step(text, host, action, undo, seconds, strict, undo_strict, "yes" in reloads, no_undo)
    return _with_rollout_settings(step, settings, parts, line)


def _with_rollout_settings(step: Step, settings: dict[str, str], parts: dict[str, Fence], line: int) -> Step:
    step = replace(
        step,
        via=settings.get("via", ""),
        waves=settings.get("waves", ""),
        pause=settings.get("pause", ""),
        wait=fences.seconds_of(settings["wait"], line) if "wait" in settings else None,
        unless=fences.command_of(parts["unless"]) if "unless" in parts else "",
        save=settings.get("save", ""),
    )
    if step.pause[:1].isdigit():
        fences.seconds_of(step.pause, line)
    for fence in parts.values():
        said = fences.label_of(fence).attributes
        if (said.get("host", step.host), said.get("via", step.via)) != (step.host, step.via):
            raise Problem("plans.conflict", line=fence.line)
    contradictions = {
        ("wait=", "sh undo"): step.wait and step.undo,
        ("wait=", "reload=yes"): step.wait and step.reload,
        ("save=", "sh unless"): step.save and step.unless,  # a step that is not needed would save nothing
    }
    for first, second in (pair for pair, holds in contradictions.items() if holds):
        raise Problem("plans.contradiction", line=line, first=first, second=second)
    if step.unless and not step.action:
        raise Problem("plans.unless_alone", line=parts["unless"].line)
    return step


def _check(item: Item) -> Check:
    step = _step(item, is_check=True)
    check = Check(step.text, step.host, step.command, step.strict, step.via, step.wait)
    if check.as_step != step:
        raise Problem("plans.bad_check", line=item.line)
    return check


def _words(item: Item) -> str:
    lines, after_gap = [item.text], False
    for block in item.rest:
        if isinstance(block, Fence):
            if _kind(block) is Kind.QUOTE:
                lines.append(fenced("\n".join(block.body), block.info))
        elif not SETTINGS_LINE.fullmatch(block.text):
            as_code = after_gap and block.indent >= max(item.indent, 0) + 6 and not ITEM.fullmatch(block.text)
            if block.text.startswith("$ ") or (block.text and as_code):
                raise Problem("plans.unfenced", line=block.line)
            lines.append(block.text)
        after_gap = isinstance(block, Text) and not block.text
    return unescaped("\n".join(lines))


def _parts(item: Item) -> dict[str, Fence]:
    parts: dict[str, Fence] = {}
    for block in item.rest:
        if not isinstance(block, Fence) or (kind := _kind(block)) is Kind.QUOTE:
            continue
        if kind is Kind.OTHER:
            raise Problem("plans.unknown_fence", line=block.line)
        if parts.setdefault({Kind.UNDO: "undo", Kind.UNLESS: "unless"}.get(kind, "action"), block) is not block:
            raise Problem("plans.second_action", line=block.line)
    return parts


def _settings(item: Item, action: Fence | None, *, may_lack_undo: bool) -> dict[str, str]:
    """The action's attributes, with those on lines of their own, which is where an open step has them."""
    settings = fences.label_of(action).attributes if action else {}
    for block in item.rest:
        if isinstance(block, Text) and (line := SETTINGS_LINE.fullmatch(block.text)):
            for name, value in fences.attributes_of(line[1], block.line, fences.OF_ANY_STEP).items():
                if name == "undo" and not may_lack_undo:
                    continue  # older plans may hold this line as mere text
                if settings.setdefault(name, value) != value:
                    raise Problem("plans.conflict", line=block.line)
    return settings


def _action(fence: Fence) -> Action:
    label = fences.label_of(fence)
    if label.kind is Kind.EDIT:
        return fences.edit_of(fence, label.attributes)
    if label.kind is Kind.WRITE:
        return fences.write_of(fence, label.attributes)
    if label.kind is Kind.COMMAND:
        return Command(fences.command_of(fence))
    if "".join(fence.body).strip():
        raise Problem("plans.not_empty", line=fence.line, kind=label.kind)
    return fences.copy_of(fence, label.attributes) if label.kind is Kind.COPY else Reboot()


def _dependencies(fence: Fence) -> list[Dependency]:
    host = fences.label_of(fence).attributes.get("host", "")
    return [Dependency(path, host) for path in fences.paths_of(fence)]
