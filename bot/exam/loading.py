"""Choosing tasks, and putting each together from its file and its stacks."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.exam.task import BASIC_PARTS, CLIENT, HARD_PARTS, PARTS, AnyTask, HardTask, Server, Task

Layer = dict[str, Any]  # a stack, or what a task adds to its stacks


def tasks(names: tuple[str, ...] = (), part: str | None = None) -> list[AnyTask]:
    """With neither names nor a part, the basic tasks."""
    basic, hard = _texts("tasks"), _texts("hard/tasks")
    known = sorted({*basic, *hard})
    wanted = [name.strip().lower() for name in names]
    if unknown := [name for name in wanted if name not in known]:
        raise Problem("exam.unknown_task", name=unknown[0], names=", ".join(known))
    found = [
        _basic_task(name, tomllib.loads(basic[name])) if name in basic else _hard_task(name, tomllib.loads(hard[name]))
        for name in dict.fromkeys(wanted or known)
    ]
    parts = {None: PARTS if wanted else BASIC_PARTS, "hard": HARD_PARTS}.get(part, (part,))
    if not (chosen := [task for task in found if task.part in parts]):
        raise Problem("exam.not_in_part", part=part)
    return sorted(chosen, key=lambda task: PARTS.index(task.part))


def _texts(folder: str) -> dict[str, str]:
    found = files(__package__).joinpath(folder).iterdir()
    return {file.name.removesuffix(".toml"): file.read_text(encoding="utf-8") for file in found}


def _basic_task(name: str, own: Layer) -> Task:
    layers = [*map(_stack, ("base", *own.pop("stacks", ()))), own]
    merged: Layer = {
        "files": _table(layers, "files"),
        "needs": _list(layers, "needs"),
        "keep": _list(layers, "keep"),
        **{script: _script(layers, script) for script in ("setup", "check")},
    }
    return Task(name, **own | merged)


def _hard_task(name: str, own: Layer) -> HardTask:
    """Each `[on.NAME]` table adds a layer to that host, or to every host of that group."""
    layers: dict[str, list[Layer]] = {}
    for target, layer in own.pop("on").items():
        for host in own.get("groups", {}).get(target, [target]):
            layers.setdefault(host, []).extend([*map(_stack, layer.get("stacks", ())), layer])
    layers[CLIENT] = layers.pop(CLIENT, [])
    everything = [_stack("base"), _stack("networked"), *(layer for each in layers.values() for layer in each)]
    servers = {host: _server([_stack("networked"), *each]) for host, each in layers.items()}
    return HardTask(name, servers=servers, needs=_list(everything, "needs"), **own)


def _server(layers: Sequence[Layer]) -> Server:
    base = _stack("base")

    def with_helpers(script: str) -> str:
        return f"{base['check']}\n{script}" if script.strip() else ""

    return Server(
        files=_table([base, *layers], "files"),
        # Services start last, so that a later layer can still change their settings.
        setup="\n".join([base["setup"], _script(layers, "setup"), _script(layers, "start")]),
        disks=_table(layers, "disks"),
        check=with_helpers(_script(layers, "check")),
        keep=_list(layers, "keep"),
        intact=with_helpers(_script(layers, "intact")),
        state=_script(layers, "state").strip(),
        disposable=_list(layers, "disposable"),
    )


def _stack(name: str) -> Layer:
    return data_table(f"exam/stacks/{name}.toml")


def _table(layers: Sequence[Layer], key: str) -> dict[str, Any]:
    return {name: value for layer in layers for name, value in layer.get(key, {}).items()}


def _list(layers: Sequence[Layer], key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for layer in layers for item in layer.get(key, ())))


def _script(layers: Sequence[Layer], key: str) -> str:
    return "\n".join(layer.get(key, "") for layer in layers)
