"""Each host's variables: from its groups, `group_vars` and `host_vars`, in Ansible's order of precedence."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bot.config.ansible.source import VAULT, YAML_ENDINGS, Source, Variables, yaml_mapping
from bot.config.files import read_text
from bot.config.names import inner_first


class Folders:
    """`group_vars` and `host_vars` beside an inventory."""

    def __init__(self, parent: Path) -> None:
        self.groups, self.hosts = parent / "group_vars", parent / "host_vars"
        self.encrypted: list[Path] = []
        self._entries = {path for folder in (self.groups, self.hosts) if folder.is_dir() for path in folder.iterdir()}

    def places(self) -> list[Path]:
        """The two, and whatever a link in them leads to."""
        inside = (path for entry in self._entries for path in (entry, *entry.rglob("*")))
        return [self.groups, self.hosts, *sorted(filter(Path.is_symlink, inside))]

    def read(self, folder: Path, name: str) -> Variables:
        found: Variables = {}
        candidates = (folder / f"{name}{ending}" for ending in ("", *YAML_ENDINGS)) if self._entries else ()
        first = next((path for path in candidates if path in self._entries), None)
        for file in _files(first) if first else ():
            if (text := read_text(file, "Let the bot's account read it")).startswith(VAULT):
                self.encrypted.append(file)
            else:
                found |= yaml_mapping(text, file)
        return found


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for each in sorted(path.iterdir()) if path.is_dir() else ():
        wanted = not each.suffix or (each.suffix in YAML_ENDINGS and each.is_file())
        if wanted and not each.name.startswith(".") and not each.name.endswith("~"):
            yield from _files(each)


def variables_by_host(source: Source, folders: Folders) -> dict[str, Variables]:
    groups = source.groups
    depth = dict.fromkeys(groups, 1) | {"all": 0}
    lineage = {name: {name, "all"} for name in groups}
    memberships = {name: {"all"} for name in source.hosts}
    for name in reversed(inner_first({name: group.children for name, group in groups.items()})):
        for child in groups[name].children:
            depth[child] = max(depth[child], depth[name] + 1)
            lineage[child] |= lineage[name]
        for host in groups[name].hosts:
            memberships[host] |= lineage[name]
    beside = {name: folders.read(folders.groups, name) for name in groups}

    def rank(name: str) -> tuple[int, int, str]:
        if not (priority := str(groups[name].variables.get("ansible_group_priority", 1))).removeprefix("-").isdecimal():
            raise ValueError(f"ansible_group_priority of {name} must be a whole number")
        return depth[name], int(priority), name

    @cache
    def inherited(names: frozenset[str]) -> Variables:
        order = sorted(names, key=rank)
        layers = [*(groups[name].variables for name in order), *(beside[name] for name in order)]
        return {key: value for layer in layers for key, value in layer.items() if key != "ansible_group_priority"}

    return {
        name: inherited(frozenset(memberships[name])) | own | folders.read(folders.hosts, name)
        for name, own in source.hosts.items()
    }
