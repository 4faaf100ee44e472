"""Making a server's tool names and schemas acceptable to every model provider."""

import itertools
import re
from collections.abc import Container, Iterator
from typing import Any

LONGEST_NAME = 64
MOST_REFERENCES = 200
DEEPEST = 40

_NOT_AT_TOP = ("$defs", "definitions", "$schema", "$id", "anyOf", "oneOf", "allOf", "not", "enum")


def free_name(server: str, tool: str, taken: Container[str]) -> str:
    """The tool's own name where that is valid and free."""
    prefixed = _valid(f"{server}_{tool}")
    numbered = (f"{prefixed[: LONGEST_NAME - 5]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([_valid(tool), prefixed], numbered) if name not in taken)


def _valid(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:LONGEST_NAME]


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """A plain object schema with no references. What is lost only loosens it, and the server checks for itself."""
    top = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    whole = _inline(top, schema, (), iter(range(MOST_REFERENCES)), 0)
    properties = whole.get("properties")
    kept = {key: value for key, value in whole.items() if key not in _NOT_AT_TOP}
    return {**kept, "type": "object", "properties": properties if isinstance(properties, dict) else {}}


def _inline(part: Any, root: dict[str, Any], inside: tuple[str, ...], allowance: Iterator[int], depth: int) -> Any:
    if isinstance(part, list):
        return [_inline(item, root, inside, allowance, depth + 1) for item in part if depth < DEEPEST]
    if not isinstance(part, dict):
        return part
    if depth >= DEEPEST:
        return {}
    if isinstance(reference := part.get("$ref"), str):
        target = {} if reference in inside or next(allowance, None) is None else _follow(reference, root)
        rest = {key: value for key, value in part.items() if key != "$ref"}
        return _inline({**target, **rest}, root, (*inside, reference), allowance, depth + 1)
    inlined = {key: _inline(value, root, inside, allowance, depth + 1) for key, value in part.items()}
    return {"items": {}, **inlined} if inlined.get("type") == "array" else inlined  # OpenAI insists on `items`


def _follow(reference: str, root: dict[str, Any]) -> dict[str, Any]:
    found: Any = root if reference.startswith("#/") else None
    for key in reference.split("/")[1:]:
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
