"""System call numbers, from `syscalls.toml`."""

import tomllib
from functools import cache
from pathlib import Path

MACHINES = ("x86_64", "aarch64")
NEWEST = 450  # later calls have not been judged, so they look unimplemented


@cache
def calls(*groups: str) -> dict[str, dict[str, int]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {name: numbers for group in groups or table for name, numbers in table[group].items()}


def number(name: str, machine: str) -> int | None:
    return calls()[name].get(machine)
