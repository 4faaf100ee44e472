"""What a card says about a rollout's hosts and waves, and about the values that fill its placeholders."""

from collections.abc import Mapping
from itertools import groupby

from bot.domain.host_names import host_ranges
from bot.domain.markdown import Markdown, code
from bot.i18n.texts import Texts
from bot.plans.format.fences import seconds_of
from bot.plans.format.plan import ASK_AFTER_FIRST
from bot.plans.stages import Stage
from bot.runs.report import ranges
from bot.runs.spec import Spec

HOSTS_ROOM = 1300  # fifty names that form no range
_DIFFERENT_VALUES = 3


def stage_lines(stage: Stage, texts: Texts) -> list[str]:
    runs = [(size, len(list(same))) for size, same in groupby(map(len, stage.waves))]
    sizes = ", ".join(f"{size} ({times}×)" if times > 2 else ", ".join([str(size)] * times) for size, times in runs)
    lines: list[str] = [
        texts("rollouts.stage", count=len(stage.steps), steps=ranges(stage.steps), hosts=stage.target[:80]),
        texts("rollouts.card_hosts", count=len(stage.hosts), hosts=host_ranges(stage.hosts, HOSTS_ROOM)),
        texts("rollouts.card_waves", sizes=sizes) if stage.waves[1:] else texts("rollouts.card_at_once"),
    ]
    if stage.pause == ASK_AFTER_FIRST and stage.waves[1:]:
        lines.append(texts("rollouts.card_asks"))
    elif stage.pause and stage.waves[1:]:
        lines.append(texts("rollouts.card_pause", time=texts.length(seconds_of(stage.pause, 0))))
    return lines


def value_lines(spec: Spec, texts: Texts) -> list[str]:
    lines: list[str] = [f"{code(name)} = {code(value)}" for name, value in spec.parameters.items()]
    for name, by_host in spec.variables.items():
        alike = _alike(by_host)
        shown = [f"{code(value)} ({code(host_ranges(hosts, 60))})" for value, hosts in alike.items()]
        if shown[_DIFFERENT_VALUES:]:
            shown[_DIFFERENT_VALUES - 1 :] = [texts("plans.card_more", count=len(shown) - _DIFFERENT_VALUES + 1)]
        lines.append(Markdown(f"{code(f'host:{name}')} = {', '.join(shown) if shown[1:] else code(next(iter(alike)))}"))
    return lines


def is_abridged(spec: Spec) -> bool:
    """Whether the lines above leave out a host or a value."""
    cut_hosts = any(host_ranges(each.hosts, HOSTS_ROOM) != host_ranges(each.hosts) for each in spec.stages)
    values = [_alike(by_host) for by_host in spec.variables.values()]
    cut_names = any(
        host_ranges(hosts, 60) != host_ranges(hosts) for each in values if len(each) > 1 for hosts in each.values()
    )
    return cut_hosts or cut_names or any(len(each) > _DIFFERENT_VALUES for each in values)


def as_lines(covered: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in covered.items())


def _alike(by_host: Mapping[str, str]) -> dict[str, list[str]]:
    """Values that differ only by their host's name count as one."""
    patterns = {value.replace(host, "{{host:name}}") for host, value in by_host.items()}
    if len(patterns) == 1 and len(set(by_host.values())) > 1:
        return {patterns.pop(): list(by_host)}
    alike: dict[str, list[str]] = {}
    for host, value in by_host.items():
        alike.setdefault(value, []).append(host)
    return alike
