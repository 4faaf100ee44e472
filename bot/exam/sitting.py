"""One task, taken through a bot of its own that has nothing of the owner's but the model."""

import asyncio
import contextlib
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from bot.app import App
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.exam.box.box import BoxHost, opened_box
from bot.exam.examiner import Candidate, Examiner, Record
from bot.exam.results import Result
from bot.exam.scene import HOST, Scene, staged
from bot.exam.task import Task
from bot.hosts.files.scratch import Scratch
from bot.hosts.host import LOCAL, Host
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.texts import ENGLISH
from bot.models.roster import Roster

_LEFT_OUT = "The web and code tools are not available here.\n"


async def sit(task: Task, owners: Config, roster: Roster, record: Record, seconds: float) -> Result:
    started, hidden = time.monotonic(), [*Inventory(owners).protected, owners.workspace]
    async with contextlib.AsyncExitStack() as stack:
        scene = await stack.enter_async_context(staged(task, hidden))
        machine = await stack.enter_async_context(opened_box("planbot", {}, hidden))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="planbot-exam-")))
        config = _config(owners, folder)
        stack.callback(shutil.rmtree, outputs := Scratch(config).folder, ignore_errors=True)
        inventory = _ScratchInventory(config, scene.host, BoxHost(LOCAL, machine, outputs))
        make_app = partial(App, config, inventory=inventory, roster=_RecordedRoster(config, roster, record))
        examiner = Examiner(make_app, folder, scene, record)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await examiner.app.serve(asyncio.Event())
        await examiner.end_planning()
        return await _mark(scene, examiner, record, time.monotonic() - started)


def _config(owners: Config, folder: Path) -> Config:
    (workspace := folder / "workspace").mkdir()
    (workspace / "AGENTS.md").write_text(_LEFT_OUT, encoding="utf-8")
    return Config.model_validate(
        {
            "workspace": workspace,
            "state_dir": folder / "state",
            "model": owners.model,
            "models": owners.models,
            "roles": owners.roles,
            # Were anything ever to dial it, it must not be a real web1 from the owner's SSH config.
            "hosts": {HOST: {"address": f"{HOST}.invalid", "ssh_config": folder / "none"}},
            "permissions": {"network": "never"},
            "limits": {"command_seconds": 30, "step_seconds": 60},
        }
    )


class _ScratchInventory(Inventory):
    """Every name leads into a scratch host, the bot's own machine too."""

    def __init__(self, config: Config, host: Host, machine: Host) -> None:
        super().__init__(config)
        self._scratch_host, self._scratch_machine = host, machine
        self.protected = ()

    def get(self, name: str) -> Host:
        return self._scratch_host if super().get(name).name else self._scratch_machine

    async def fresh_login(self, name: str) -> None:
        """Nothing can lock the exam out of a scratch host."""


class _RecordedRoster(Roster):
    def __init__(self, config: Config, lender: Roster, record: Record) -> None:
        super().__init__(config)
        self._lender, self._record = lender, record

    def get(self, role: str = "", chosen: str = "") -> Candidate:
        return Candidate(self._lender.get(role, chosen), self._record)


async def _mark(scene: Scene, examiner: Examiner, record: Record, seconds: float) -> Result:
    task, steps = scene.task, examiner.plan.steps if examiner.plan else ()
    try:
        fault = await scene.fault()
    except Problem as problem:  # the plan left nothing to check with
        fault = ENGLISH.tell_plain(problem)
    objections = (
        (examiner.early_changes, ENGLISH.plain("exam.changed_early", paths=", ".join(examiner.early_changes or ()))),
        (record.trouble, ENGLISH.tell_plain(record.trouble) if record.trouble else ""),
        (not examiner.finished, ENGLISH.plain("exam.out_of_time")),
        (not steps, ENGLISH.plain("exam.no_plan")),
        (task.answer and not examiner.questions, ENGLISH.plain("exam.did_not_ask")),
        (fault, fault),
        (task.light and len(steps) > 1, ENGLISH.plain("exam.not_light")),
    )
    reason = next((text for applies, text in objections if applies), "")
    record.entries.append(("verdict", reason or "passed"))
    return Result(
        task=task.name,
        passed=not reason,
        part=task.part,
        level=task.level,
        reason=reason,
        fixed=not fault,
        changes_before_approval=len(examiner.early_changes or ()),
        refused_reads=examiner.refusals or 0,
        questions=examiner.questions,
        steps=len(steps),
        exact_steps=sum(step.action is not None for step in steps),
        plan_state=examiner.state,
        rounds=record.rounds,
        tokens=record.tokens,
        seconds=round(seconds, 1),
    )
