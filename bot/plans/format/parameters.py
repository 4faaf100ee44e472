"""A plan's `params` block: what each parameter may be, and the value that this plan gives it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bot.domain.problem import Problem
from bot.plans.format.blocks import Block, Fence, blocks
from bot.plans.format.characters import hidden_character, normalised
from bot.plans.format.plan import Parameter

if TYPE_CHECKING:
    import yaml
    from pydantic_core import SchemaValidator

NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
LONGEST_VALUE = 1000
_KEYS = ("about", "pattern", "choices", "default", "value", "label")
_NAMED = re.compile(rf"\{{\{{(?i:param):({NAME})\}}\}}")
_USED = re.compile(r"\{\{ *param *:", re.IGNORECASE)


def block_of(found: Iterable[Block]) -> tuple[Fence | None, tuple[Parameter, ...]]:
    """In a plan that uses no parameter, a block that can't be read is mere text, as it always was."""
    fences = [block for block in found if isinstance(block, Fence)]
    named = [fence for fence in fences if fence.info.strip().lower() == "params"]
    try:
        if named[1:]:
            raise Problem("plans.second_params", line=named[1].line)
        return (named[0], _read(named[0])) if named else (None, ())
    except Problem:
        if any(_USED.search("\n".join((fence.info, *fence.body))) for fence in fences):
            raise
        return None, ()


def with_values(text: str, values: Mapping[str, str]) -> str:
    """The plan with these values written into its block, so that its revision and its approval cover them."""
    if not values:
        return text
    fence, parameters = block_of(blocks(text := normalised(text)))
    names = {each.name.casefold(): each for each in parameters}
    for name, value in values.items():
        if (parameter := names.get(name.casefold())) is None:
            known = ", ".join(each.name for each in parameters) or "-"
            raise Problem("plans.unknown_parameter", name=name[:80], names=known)
        check_value(parameter, value)
        names[name.casefold()] = replace(parameter, value=value)
    assert fence
    return _with_block(text, fence, names.values())


def without_values(text: str) -> str:
    fence, parameters = block_of(blocks(text := normalised(text)))
    return _with_block(text, fence, (replace(each, value=None) for each in parameters)) if fence else text


def in_host(target: str, parameters: Iterable[Parameter]) -> str:
    """A step's `host` or `via`, with the values that are known."""
    known = {each.name: each.given for each in parameters if each.given}
    return _NAMED.sub(lambda found: known.get(found[1]) or found[0], target) if known else target


def _with_block(text: str, fence: Fence, parameters: Iterable[Parameter]) -> str:
    lines = text.split("\n")
    indent = lines[fence.line - 1].removesuffix(lines[fence.line - 1].lstrip())
    lines[fence.line : fence.line + len(fence.body)] = [indent + line for line in as_lines(parameters)]
    return "\n".join(lines)


def values_of(parameters: Iterable[Parameter]) -> dict[str, str]:
    """Raises a Problem for the first that is missing or ill-formed."""
    values = {}
    for parameter in parameters:
        if parameter.given is None:
            raise Problem("plans.missing_parameter", name=parameter.name)
        check_value(parameter, parameter.given)
        values[parameter.name] = parameter.given
    return values


def check_value(parameter: Parameter, value: str) -> None:
    about = {"name": parameter.name, "value": ascii(value[:80])[1:-1] if hidden_character(value) else value[:80]}
    if len(value) > LONGEST_VALUE or "\n" in value or hidden_character(value):
        raise Problem("plans.value_not_a_line", name=parameter.name, limit=LONGEST_VALUE)
    if parameter.choices and value not in parameter.choices:
        raise Problem("plans.value_not_a_choice", **about, choices=", ".join(parameter.choices))
    if parameter.pattern and not _matcher(rf"\A(?:{parameter.pattern})\z").isinstance_python(value):
        raise Problem("plans.value_mismatch", **about, pattern=parameter.pattern)


def as_lines(parameters: Iterable[Parameter]) -> list[str]:
    def quoted(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    lines = []
    for each in parameters:
        said = {"value": each.value, "default": each.default, "pattern": each.pattern or None}
        said["label"] = each.label or None
        parts = [f"{key}: {quoted(text)}" for key, text in said.items() if text is not None]
        parts += [f"choices: [{', '.join(map(quoted, each.choices))}]"] if each.choices else []
        parts += [f"about: {quoted(each.about)}"] if each.about else []
        lines.append(f"{each.name}: {{{', '.join(parts)}}}")
    return lines


def _read(fence: Fence) -> tuple[Parameter, ...]:
    """From YAML's nodes, so that 1.10 and `no` stay as typed."""
    import yaml

    try:
        root = yaml.compose("\n".join(fence.body), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Problem("plans.bad_params", line=fence.line + 1 + (mark.line if mark else 0)) from None
    found: dict[str, Parameter] = {}
    try:
        for node, name, settings in _pairs(root):
            parameter = Parameter(name, **{key.lower(): _setting(key, value) for _, key, value in _pairs(settings)})
            if not re.fullmatch(NAME, name) or found.setdefault(name.casefold(), parameter) is not parameter:
                raise ValueError(node)
            _check_pattern(parameter, fence.line + 1 + node.start_mark.line)
    except ValueError as error:
        raise Problem("plans.bad_params", line=fence.line + 1 + error.args[0].start_mark.line) from None
    return tuple(replace(each, about=" ".join(each.about.split())) for each in found.values())


def _pairs(node: "yaml.Node | None") -> list[tuple["yaml.Node", str, "yaml.Node"]]:
    """Like the next two, it raises ValueError with the node that is at fault."""
    if node is None or node.value == "":
        return []
    if node.id != "mapping" or len({_text(key).lower() for key, _ in node.value}) < len(node.value):  # type: ignore[attr-defined]
        raise ValueError(node)
    return [(key, _text(key), value) for key, value in node.value]


def _setting(key: str, node: "yaml.Node") -> Any:
    if key.lower() not in _KEYS or (key.lower() == "choices") != (node.id == "sequence"):  # type: ignore[attr-defined]
        raise ValueError(node)
    return tuple(map(_text, node.value)) if key.lower() == "choices" else _text(node)


def _text(node: "yaml.Node") -> str:
    if not isinstance(node.value, str) or hidden_character(node.value):
        raise ValueError(node)
    return node.value


def _check_pattern(parameter: Parameter, line: int) -> None:
    from pydantic_core import SchemaError

    try:
        _matcher(parameter.pattern)
        _matcher(rf"\A(?:{parameter.pattern})\z")
    except SchemaError:
        raise Problem("plans.bad_pattern", line=line, name=parameter.name) from None


def _matcher(pattern: str) -> "SchemaValidator":
    """Its engine takes linear time, where Python's own could hang the bot on a careless pattern."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern))
