"""Trying a plan's file steps on copies, to show what they would really do."""

import asyncio

from bot.bus.jobs import Job
from bot.domain.markdown import fence, paragraphs
from bot.domain.problem import Problem
from bot.hosts.files.snapshots import difference, label
from bot.hosts.files.text import TextFile
from bot.i18n.texts import Texts
from bot.runs import edits, report, validators
from bot.runs.compile import compile_plan
from bot.runs.drift import Place
from bot.runs.environment import Environment
from bot.runs.spec import Spec
from bot.runs.validators import Verdict
from bot.runs.work import Rehearse


async def rehearse(env: Environment, job: Job, work: Rehearse) -> None:
    slug, texts = work.slug, Texts(work.language, job.address.platform)
    if job.stopped:
        return await env.reply(job, texts("chat.stopped"))
    spec = await asyncio.to_thread(compile_plan, slug, "", work.plan, env.config.limits, env.rules)
    body = await _describe(env, spec, texts)
    return await env.reply(job, *report.fitted(texts("runs.rehearsed", slug=slug), body, f"{slug}-rehearsal.md"))


async def _describe(env: Environment, spec: Spec, texts: Texts) -> str:
    before: dict[Place, bytes | None] = {}
    after: dict[Place, bytes] = {}
    parts: list[str] = []
    for task in (each for each in spec.steps if each.path):
        try:
            host = env.inventory.get(task.host)
            place = host.name, await host.resolve(task.path)
            if place not in before:
                before[place] = await host.read_whole(place[1], env.config.limits.file_megabytes)
            after[place] = edits.apply(spec, task, after.get(place, before[place]), env.masker, env.config.secrets)
        except Problem as problem:
            parts.append(texts("runs.would_fail", number=task.number, reason=problem.phrase))
    for place, new in after.items():
        name, old = label(*place), before[place]
        shown = await asyncio.to_thread(difference, name, old, new, env.masker.mask, (old is not None, True))
        parts.append(texts("runs.would_stay", file=name) if old == new else fence(shown, "diff"))
        parts.append(await _judge(env, place, before, after, texts))
    others = [str(task.number) for task in spec.steps if not task.path]
    parts += [texts("runs.not_rehearsed", numbers=", ".join(others))] if others else []
    return env.masker.mask(paragraphs(*parts))


async def _judge(
    env: Environment, place: Place, before: dict[Place, bytes | None], after: dict[Place, bytes], texts: Texts
) -> str:
    try:
        if not (verdict := await _validate(env, place, after)):
            return ""
        if verdict.valid is not False:
            return texts("runs.valid" if verdict.valid else "runs.no_verdict", validator=verdict.validator)
        earlier = {each: data for each, data in before.items() if data is not None}
        was = await _validate(env, place, earlier) if place in earlier else None
    except Problem as problem:
        return texts("runs.not_validated", reason=problem.phrase)
    key = "runs.invalid_before" if was and was.valid is False else "runs.invalid"
    return f"{texts(key, validator=verdict.validator)}\n{fence(env.masker.mask(verdict.detail)[-1000:])}"


async def _validate(env: Environment, place: Place, state: dict[Place, bytes]) -> Verdict | None:
    files = {path: TextFile.decode(data).text for (host, path), data in state.items() if host == place[0]}
    masked = {path: env.masker.mask(text) for path, text in files.items()}
    return await validators.validate(env.shell, *place, files, masked)
