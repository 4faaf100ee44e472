"""The tables, patterns and scripts that ship inside the package. Paths start at `bot/`, and results are shared."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def data_text(path: str) -> str:
    return (Path(__file__).parents[1] / path).read_text("utf-8")


@cache
def data_table(path: str) -> dict[str, Any]:
    return tomllib.loads(data_text(path))


@cache
def data_script(*paths: str) -> str:
    """Without comments and blank lines, since it travels with each command."""
    return re.sub(r"(?m)^ *(?:#.*)?\n", "", "".join(map(data_text, paths)))


@cache
def data_patterns(path: str) -> dict[str, Any]:
    """A table of regular expressions. Their line breaks don't count, and `(?&name)` stands for the one of that name."""
    table = data_table(path)

    def expand(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"\(\?&(\w+)\)", lambda found: expand(table[found[1]]), value.replace("\n", ""))
        return list(map(expand, value)) if isinstance(value, list) else {key: expand(value[key]) for key in value}

    return {name: expand(value) for name, value in table.items()}
