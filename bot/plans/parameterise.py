"""Making a runbook of a plan. A model only proposes parameters: code puts them in, and proves that nothing changed."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any

from bot.domain.problem import Problem
from bot.plans import values
from bot.plans.format.parameters import values_of, with_values, without_values
from bot.plans.format.parse import parse
from bot.plans.format.plan import Parameter, Plan
from bot.plans.unrolling import check_names

MOST_PARAMETERS = 8
_FIELDS = ("command", "undo", "unless"), ("path", "source", "content", "old", "new"), ("title", "context", "text")

Rewrite = Callable[[str], str]


def with_parameters(plan: Plan, proposal: object, write: Callable[[Plan], str]) -> Plan:
    """The plan with each proposed parameter that passes the proof. Their values are those that it had."""
    result = plan
    for parameter in _proposed(proposal):
        code = partial(_replaced, parameter.value or "", f"{{{{param:{parameter.name}}}}}")
        trial = _rewritten(result, code, code, partial(_replaced, parameter.value or "", f"‹{parameter.name}›"))
        if _actions(trial) != _actions(result):
            with suppress(Problem):
                trial = replace(trial, parameters=(*result.parameters, parameter))
                if _actions_with(without_values(write(trial)), values_of(trial.parameters)) == _actions(plan):
                    result = trial
    return result


def _proposed(proposal: object) -> list[Parameter]:
    """The longest value first, as it may hold a shorter one."""
    found = []
    for item in proposal[:MOST_PARAMETERS] if isinstance(proposal, list) else ():
        said = {key: str(item.get(key) or "") for key in ("name", "about", "pattern", "value") if type(item) is dict}
        if said.get("value") and ".." not in said["value"]:
            about = " ".join(said["about"].split())[:200]
            found.append(Parameter(said["name"], about, said["pattern"], value=said["value"]))
    return sorted(found, key=lambda each: -len(each.value or ""))


def _replaced(value: str, new: str, text: str) -> str:
    """Not inside a placeholder, a longer word or a longer number: 80 is not in 8080, but 1.4 is in v1.4."""
    before = r"(?<![0-9])(?<![0-9]\.)" if value[0].isdigit() else r"(?<![^\W_])"
    pattern = rf"(\{{\{{[^{{}}]*\}}\}}|‹\w+›)|{before}{re.escape(value)}(?![^\W_]|\.[0-9])"
    return re.sub(pattern, lambda found: found[1] or new, text)


def _actions_with(runbook: str, given: dict[str, str]) -> object:
    check_names(plan := parse(with_values(runbook, given)))
    known = {f"param:{name}": value for name, value in values_of(plan.parameters).items()}
    return _actions(
        _rewritten(plan, partial(values.spelt_out, values=known), partial(values.in_text, values=known), str)
    )


def _actions(plan: Plan) -> object:
    bare = _rewritten(plan, str, str, lambda _: "")
    return bare.steps, bare.checks, bare.dependencies


def _rewritten(part: Any, *rewrites: Rewrite) -> Any:
    """With one function for commands, one for paths and content, and one for prose."""
    if isinstance(part, tuple):
        return tuple(_rewritten(each, *rewrites) for each in part)
    if not is_dataclass(part) or isinstance(part, type):
        return part
    by_name = {name: rewrite for names, rewrite in zip(_FIELDS, rewrites, strict=True) for name in names}
    parts = vars(part).items()
    return replace(
        part, **{name: by_name[name](it) if name in by_name else _rewritten(it, *rewrites) for name, it in parts}
    )
