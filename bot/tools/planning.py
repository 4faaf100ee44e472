"""Entering Plan mode and filing plans. No tool approves or runs one."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bot.bus import outbox
from bot.domain.problem import Phrase, Problem
from bot.domain.turn import Mode
from bot.domain.work import FilePlan, OfferButton, ShowPlan
from bot.i18n.texts import ENGLISH
from bot.plans.drafting import fit_to_files, starved_reads
from bot.plans.findings import findings_on
from bot.plans.folder import PlanFolder
from bot.plans.format.fences import VALUES, seconds_of, source_of
from bot.plans.format.parse import parse
from bot.plans.format.plan import Action, Check, Command, Copy, Dependency, Edit, Parameter, Plan, Reboot, Step, Write
from bot.plans.format.render import render
from bot.plans.hosts import as_configured
from bot.store import conversations, subagents
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import ACTING, PLANNING, WITH_PERSON, Arguments, Refusal, Result, tool


def _as_text(value: object) -> object:
    """Models write 120 for "120", [1, 2] for "1,2" and 0 for nothing."""
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value or "").replace(" ", "").lower() if isinstance(value, str | int) else value


Text = Annotated[str, BeforeValidator(_as_text)]


class StepGiven(Arguments):
    text: str = Field(min_length=1)
    host: str = ""
    command: str = ""
    path: str = ""
    content: str | None = None
    old: str = ""
    new: str | None = None
    undo: str = ""
    timeout: int = Field(0, ge=0)
    strict: bool = True
    undo_strict: bool = True
    reload: bool = False
    mode: str = ""
    owner: str = ""
    eol: str = ""
    waves: Text = ""
    pause: Text = ""
    via: str = ""
    wait: Text = ""
    unless: str = ""
    save: str = ""
    source: str = Field("", alias="from")
    reboot: bool = False

    @model_validator(mode="after")
    def _has_one_action(self) -> Self:
        # Models that fill in every field leave the unused ones empty.
        given = [bool(self.command or self.reboot), bool(self.content), bool(self.old or self.new), bool(self.source)]
        edits = bool(self.old) and self.new is not None
        writes = self.content is not None and not self.new and not self.old
        if sum(given) > 1 or (self.command and self.reboot) or (any(given) and bool(self.path) == given[0]):
            raise ValueError("give one action: command; path + content; path + old + new; path + from; or reboot")
        if self.path and not (edits or writes or self.source):
            raise ValueError("with path, give content (the whole file), or old and new")
        return self

    @model_validator(mode="after")
    def _has_fitting_settings(self) -> Self:
        for name in ("mode", "owner", "eol"):
            if (value := getattr(self, name)) and not (self.path and re.fullmatch(VALUES[name][0], value)):
                raise ValueError(f"{name} goes with path, and takes a value such as {VALUES[name][1]}")
        for name in ("waves", "pause", "wait", "save"):
            if (value := getattr(self, name)) and not re.fullmatch(VALUES[name][0], value):
                raise ValueError(f"{name} takes a value such as {VALUES[name][1]}")
        if (self.wait or self.save) and not self.command:
            raise ValueError("wait and save go with command")
        if not self.action and (self.via or self.waves or self.pause or self.unless):
            raise ValueError("via, waves, pause and unless go with an exact action")
        if self.reload and (self.no_undo or not (self.command or self.undo)):
            raise ValueError('reload marks a command that /undo repeats: it needs one, and excludes undo "none"')
        return self

    @property
    def no_undo(self) -> bool:
        return self.undo.strip().lower() == "none"

    @property
    def is_idle(self) -> bool:
        return bool(self.old) and self.old == self.new and not (self.mode or self.owner or self.eol)

    @property
    def action(self) -> Action | None:
        settings = self.eol, int(self.mode, 8) if self.mode else None, self.owner
        if self.reboot:
            return Reboot()
        if self.source:
            return Copy(self.path, *source_of(self.source), *settings[1:])
        if self.path and self.old:
            return Edit(self.path, self.old, self.new or "", *settings)
        if self.path:
            return Write(self.path, self.content or "", *settings)
        return Command(self.command) if self.command.strip() else None


class CheckGiven(Arguments):
    text: str = Field(min_length=1)
    host: str = ""
    command: str = ""
    strict: bool = True
    via: str = ""
    wait: Text = ""


class FileGiven(Arguments):
    path: str
    host: str = ""


class PlanGiven(Arguments):
    title: str = Field(min_length=1)
    context: str
    steps: list[StepGiven] = Field(min_length=1)
    verification: list[CheckGiven] = []
    depends_on: list[FileGiven] = []
    slug: str = ""


@tool(ACTING, alone=True)
async def enter_plan_mode(context: Context, task: str = "") -> Result:
    """Switch to read-only planning. Call it first when the user asks to plan before doing, in any words."""
    if context.turn.in_step:
        raise Refusal("A plan is running. Finish this step, or say what stands in its way.")

    def enter(tx: Tx) -> None:
        conversations.hold_in_plan_mode(tx, context.turn.address)
        outbox.status(tx, context.turn.address, context.texts("agent.exploring"))

    return Result("Plan mode is on. Explore read-only, then call create_plan.", commit=enter)


@tool(PLANNING, alone=True, in_incidents=True)
async def create_plan(given: PlanGiven, context: Context) -> Result:
    """File a new plan for approval; this ends your turn. Give each step one exact action: command; or path + content;
    or path + old + new. `undo` is a command that reverses the step, or "none". A check passes when its command exits 0.
    `depends_on` lists config files that the plan relies on but doesn't change."""
    return await _file(given, context, "")


@tool(PLANNING, alone=True)
async def update_plan(given: PlanGiven, context: Context) -> Result:
    """Replace the current plan, or the one with this slug, with a whole new revision. As create_plan."""
    await context.services.mirrors["plans"].refresh()
    named = given.slug and PlanFolder(context.services.config.workspace).resolve(given.slug)
    # The model knows the slug that it asked for, which may have been taken.
    renamed = context.conversation.plan.rpartition("-")
    meant_current = renamed[0] == named and renamed[2].isdigit()
    if meant_current or not given.slug or (not named and context.turn.mode is Mode.PLAN):
        named = context.conversation.plan
    return await _file(given, context, named or "")


@tool(WITH_PERSON, alone=True)
async def show_plan(context: Context, slug: str = "", button: Literal["run", "undo", "stop"] = "run") -> Result:
    """When asked to run, save, reject, undo or stop a plan, or to undo your edits: show the user its button."""
    await context.services.mirrors["plans"].refresh()
    folder = PlanFolder(context.services.config.workspace)
    if button != "run":
        offer = OfferButton(button, folder.resolve(slug) or "" if slug else "")
        return Result("The button is shown. The user decides.", ends_turn=True, then=offer)
    if not (found := folder.resolve(slug or context.conversation.plan)):
        raise Refusal("There is no such plan. list_dir of plans/ shows them.")
    return Result("The card is shown. The user decides.", ends_turn=True, then=ShowPlan(found, by_model=True))


async def _file(given: PlanGiven, context: Context, revises: str) -> Result:
    services, turn = context.services, context.turn
    awaited = await services.database.read(subagents.awaited, turn.address)
    if awaited and not turn.incident:
        waiting = "Not filed: subagents are still working. You will be called again when they have all reported."
        return Result(waiting, failed=True, ends_turn=True)
    plan = replace(await _plan(given, context), parameters=await asyncio.to_thread(_parameters, context, revises))
    plan = await fit_to_files(plan, services.inventory, services.masker, services.rules, services.config)
    headings = services.config.plan_headings.replace("auto", context.conversation.language)
    text = await asyncio.to_thread(render, plan, workspace=services.config.workspace, headings=headings)
    if services.masker.mask_known(text) != text:
        raise Refusal("The plan holds a secret's value. Write {{secret:NAME}} instead.")
    findings = await findings_on(plan, services.config, services.inventory)
    then = FilePlan(text, given.slug or given.title, revises, turn.person)
    faults = [ENGLISH.tell_plain(finding.phrase) for finding in findings]
    faults += await asyncio.to_thread(starved_reads, plan, services.inventory, services.rules, services.config)
    if faults and not turn.fallback:
        listed = "".join(f"\n- {fault}" for fault in faults[:30])
        return Result(
            f"Not filed yet. Mend these and call the tool again with the whole plan:{listed}", True, then=then
        )
    return Result("Filed. The user sees the card and decides; nothing has run.", ends_turn=True, then=then)


def _parameters(context: Context, slug: str) -> tuple[Parameter, ...]:
    """A plan that was made from a runbook keeps them in its next revision."""
    with suppress(Problem):
        return parse(PlanFolder(context.services.config.workspace).read(slug)).parameters if slug else ()
    return ()


async def _plan(given: PlanGiven, context: Context) -> Plan:
    def host(name: str) -> str:
        return context.services.inventory.spelt(name)

    def anchored(action: Action | None, name: str) -> Action | None:
        """A run starts in the workspace, wherever this conversation has moved."""
        if host(name) or action is None or isinstance(action, Reboot):
            return action
        if isinstance(action, Command):
            return Command(context.in_folder("", action.command))
        return replace(action, path=context.locate("", action.path)[1])

    def command(line: str, name: str) -> str:
        return line if host(name) or not line else context.in_folder("", line)

    def seconds(written: str) -> int | None:
        return seconds_of(written, 0) if written else None

    steps = tuple(
        Step(
            step.text,
            host(step.host),
            anchored(step.action, step.via or step.host),
            "" if step.no_undo else command(step.undo, step.via or step.host),
            step.timeout or None,
            strict=step.strict or not isinstance(step.action, Command),
            undo_strict=step.undo_strict or step.no_undo or not step.undo,
            reload=step.reload,
            no_undo=step.no_undo,
            via=step.via,
            waves=step.waves,
            pause=step.pause,
            wait=seconds(step.wait),
            unless=command(step.unless, step.via or step.host),
            save=step.save,
        )
        for step in [each for each in given.steps if not each.is_idle] or given.steps
    )
    checks = tuple(
        Check(
            check.text,
            host(check.host),
            command(check.command, check.via or check.host),
            check.strict or not check.command,
            check.via * bool(check.command),
            seconds(check.wait * bool(check.command)),
        )
        for check in given.verification
    )
    dependencies = tuple(Dependency(file.path, host(file.host)) for file in given.depends_on)
    plan = Plan(given.title, "\n\n".join([given.context, *await _gaps(context)]), steps, checks, dependencies)
    return as_configured(plan, context.services.inventory)


async def _gaps(context: Context) -> list[str]:
    """What was never explored is said by code, whether or not the model owns up to it."""
    turn = context.turn
    failed = await context.services.database.read(subagents.find, turn.address, (subagents.State.FAILED,), turn.task)
    return [context.texts.tell_plain(Phrase("agent.gap", task=" ".join(each.brief.split())[:200])) for each in failed]
