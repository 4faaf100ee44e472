"""A runbook's `alerts` block: one alert a line, as in `DiskFull` or `DiskFull {mountpoint="/var"}`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.plans.format.blocks import Block, Fence

_LINE = re.compile(r"([^{}=]+?)\s*(?:\{(.*)\})?")
_LABEL = re.compile(r"""\s*([\w.-]+)\s*[=:]\s*(?:["“„]([^"“”]*)["“”]|'([^']*)'|([^\s,"'~][^,]*?))\s*(?:,|\Z)""")


@dataclass(frozen=True)
class AlertRule:
    name: str
    labels: dict[str, str]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.name.casefold() == name.casefold() and self.labels.items() <= labels.items()


def is_block(block: Block) -> bool:
    return isinstance(block, Fence) and block.info.strip().lower() == "alerts"


def lines_of(found: list[Block]) -> tuple[str, ...]:
    """As written. They are judged only in a runbook, so a plan that has such a block by chance still opens."""
    lines = (line for block in found if isinstance(block, Fence) and is_block(block) for line in block.body)
    return tuple(filter(None, (" ".join(line.split()).removeprefix("- ") for line in lines)))


def rule_of(line: str) -> AlertRule:
    whole, labels, at = _LINE.fullmatch(line[:1000]), {}, 0
    inner = (whole[2] or "").strip() if whole else ""
    while found := _LABEL.match(inner, at):
        labels[found[1]], at = "".join(filter(None, found.groups()[1:])), found.end()
    if not whole or at < len(inner):
        raise Problem("alerts.bad_rule", line=line[:80])
    return AlertRule(whole[1].strip("\"'"), labels)
