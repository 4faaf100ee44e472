"""Reading tool arguments that are nearly JSON. Only spelling is mended: nothing is closed, completed or guessed."""

import json
import math
import re
from typing import Any

_FENCE = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|["'].*|,\s*+(?=[}\]])|[\w.+-]++(\s*:)?""", re.DOTALL)
_ESCAPE = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|"', re.DOTALL)
_PYTHON = {"True": "true", "False": "false", "None": "null"}


def repair_arguments(text: str) -> dict[str, Any] | None:
    """The object that the text spells, or None.

    Accepts a code fence, a second layer of encoding, trailing commas, bare keys, single quotes, Python's constants,
    raw line breaks in strings and backslashes that JSON does not know.
    """
    text = text.strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    value = _read(text)
    if isinstance(value, str):
        value = _read(value)
    return value if isinstance(value, dict) else None


def _read(text: str) -> Any:
    value = _load(text)
    return _load(_TOKEN.sub(_respell, text)) if value is None else value


def _load(text: str) -> Any:
    try:
        return json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _respell(found: re.Match[str]) -> str:
    token = found[0]
    if token[0] in "\"'":
        closed = len(token) > 1 and token[-1] == token[0]
        return f'"{_contents(token[1:-1], token[0])}"' if closed else token
    if token[0] == ",":
        return ""
    return f'"{token[:-1].strip()}":' if found[1] else _PYTHON.get(token, token)


def _contents(text: str, quote: str) -> str:
    def respell(found: re.Match[str]) -> str:
        if found[0] == '"':
            return '\\"'
        if found[0] == "\\'" and quote == "'":
            return "'"
        return found[0] if len(found[0]) > 2 or found[0][1] in '"\\/bfnrt' else "\\" + found[0]

    return _ESCAPE.sub(respell, text)
