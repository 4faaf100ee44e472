"""Trying a plan's file steps on copies, to show what they would really do."""

import asyncio
from dataclasses import dataclass

from bot.config.schema import Config
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.hosts.files.snapshots import difference, label
from bot.hosts.files.text import TextFile
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import Texts
from bot.plans.format.plan import Edit, Plan, Write
from bot.policy.secrets import Masker
from bot.runs import edits, validators
from bot.runs.drift import Place
from bot.runs.validators import Verdict


@dataclass(frozen=True)
class Rehearsal:
    config: Config
    inventory: Inventory
    masker: Masker
    shell: ReadOnlyShell

    async def describe(self, plan: Plan, texts: Texts) -> str:
        before: dict[Place, bytes | None] = {}
        after: dict[Place, bytes] = {}
        parts: list[str] = []
        for number, step in enumerate(plan.steps, 1):
            if not isinstance(action := step.action, Write | Edit):
                continue
            try:
                host = self.inventory.get(step.host)
                place = step.host, await host.resolve(action.path)
                if place not in before:
                    before[place] = await edits.read(host, place[1], self.config.limits)
                after[place] = edits.apply(
                    plan, number, after.get(place, before[place]), self.masker, self.config.secrets
                )
            except Problem as problem:
                parts.append(texts("runs.would_fail", number=number, reason=problem.phrase))
        for place, new in after.items():
            name, old = label(*place), before[place]
            shown = await asyncio.to_thread(difference, name, old, new, self.masker.mask, (old is not None, True))
            parts.append(texts("runs.would_stay", file=name) if old == new else fence(shown, "diff"))
            parts.append(await self._judge(place, before, after, texts))
        others = [str(n) for n, step in enumerate(plan.steps, 1) if not isinstance(step.action, Write | Edit)]
        parts += [texts("runs.not_rehearsed", numbers=", ".join(others))] if others else []
        return self.masker.mask("\n\n".join(filter(None, parts)))

    async def _judge(
        self, place: Place, before: dict[Place, bytes | None], after: dict[Place, bytes], texts: Texts
    ) -> str:
        try:
            if not (verdict := await self._validate(place, after)):
                return ""
            if verdict.valid is not False:
                return texts("runs.valid" if verdict.valid else "runs.no_verdict", validator=verdict.validator)
            earlier = {each: data for each, data in before.items() if data is not None}
            was = await self._validate(place, earlier) if place in earlier else None
        except Problem as problem:
            return texts("runs.not_validated", reason=problem.phrase)
        key = "runs.invalid_before" if was and was.valid is False else "runs.invalid"
        return f"{texts(key, validator=verdict.validator)}\n{fence(self.masker.mask(verdict.detail)[-1000:])}"

    async def _validate(self, place: Place, state: dict[Place, bytes]) -> Verdict | None:
        files = {path: TextFile.decode(data).text for (host, path), data in state.items() if host == place[0]}
        masked = {path: self.masker.mask(text) for path, text in files.items()}
        return await validators.validate(self.shell, *place, files, masked)
