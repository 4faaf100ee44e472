"""Trying a plan's file steps on copies, to show what they would really do."""

import asyncio
from functools import partial

from bot.bus.jobs import Job
from bot.domain.host_names import host_ranges
from bot.domain.markdown import escape, fence, paragraphs
from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.hosts.files.difference import difference
from bot.hosts.files.snapshots import label
from bot.hosts.files.text import TextFile
from bot.i18n.texts import Texts
from bot.plans import values
from bot.plans.unrolling import texts_of
from bot.runs import edits, report, validators
from bot.runs.compile import compile_plan
from bot.runs.drift import Place
from bot.runs.environment import Environment
from bot.runs.spec import Kind, Spec, Task
from bot.runs.validators import Verdict
from bot.runs.work import Rehearse

_FILE = "\0"  # stands for a file's name until its hosts are known


async def rehearse(env: Environment, job: Job, work: Rehearse) -> None:
    slug, texts = work.slug, Texts(work.language, job.address.platform)
    if job.stopped:
        return await env.reply(job, texts("chat.stopped"))
    spec = await asyncio.to_thread(compile_plan, slug, "", work.plan, env.config, env.inventory, env.rules)
    body = await _describe(env, spec, texts)
    return await env.reply(job, *report.fitted(texts("runs.rehearsed", slug=slug), body, f"{slug}-rehearsal.md"))


async def _describe(env: Environment, spec: Spec, texts: Texts) -> str:
    """Hosts on which it would do the same share their part."""
    hosts = list(dict.fromkeys(task.host for task in spec.steps if _can_rehearse(task)))
    found = await side_by_side(partial(_on_host, env, spec, texts), hosts, env.config.limits.parallel_hosts)
    alike: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for host, of_host in zip(hosts, found, strict=True):
        for subject, path, *said in of_host:
            alike.setdefault(tuple(said), []).append((host if path else subject, path))
    parts: list[str] = []
    for (number, shown, verdict), places in alike.items():
        path = places[0][1] if len({path for _, path in places}) == 1 else spec.outline[int(number) - 1].path
        name = label(host_ranges([host for host, _ in places if host], 200), path)
        if not path:
            parts.append(f"{escape(name)} {verdict}" if spec.is_rollout else verdict)
            continue
        same = texts("runs.would_stay", file=name)
        parts += [fence(shown.replace(_FILE, name), "diff") if shown else same, verdict]
    others = [str(task.number) for task in spec.outline if task.kind is not Kind.CHECK and not _can_rehearse(task)]
    parts += [texts("runs.not_rehearsed", numbers=", ".join(others))] if others else []
    tested = [str(task.number) for task in spec.outline if task.step.unless and _can_rehearse(task)]
    parts += [texts("rollouts.unless_not_asked", numbers=", ".join(tested))] if tested else []
    return env.masker.mask(paragraphs(*parts))


def _can_rehearse(task: Task) -> bool:
    return task.kind is Kind.FILE and not any(key.startswith("output:") for key in values.used(*texts_of(task.step)))


async def _on_host(env: Environment, spec: Spec, texts: Texts, name: str) -> list[tuple[str, ...]]:
    """For each file: whose it is, its path, first step, difference and verdict. A step that would fail has no path."""
    before: dict[Place, bytes | None] = {}
    after: dict[Place, bytes] = {}
    found, steps = list[tuple[str, ...]](), dict[Place, str]()
    for task in filter(_can_rehearse, spec.steps_on(name)):
        try:
            host = env.inventory.get(name)
            place = host.name, await host.resolve(task.path)
            if place not in before:
                before[place] = await host.read_whole(place[1], env.config.limits.file_megabytes)
            after[place] = edits.apply(spec, task, after.get(place, before[place]), env.masker, env.config.secrets)
            steps.setdefault(place, str(task.number))
        except Problem as problem:
            why = texts("runs.would_fail", number=task.number, reason=problem.phrase)
            found.append((task.subject, "", "", "", why))
    for place, new in after.items():
        old = before[place]
        shown = await asyncio.to_thread(difference, _FILE, old, new, env.masker.mask, (old is not None, True))
        found.append(
            (name, place[1], steps[place], "" if old == new else shown, await _judge(env, place, before, after, texts))
        )
    return found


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
