"""The list of guards: one TOML file a promise, one table a guard.

`text` is the guard's source, which must occur exactly once under `bot/`; `without` replaces it; one of `tests` must
then fail. `once_untested` marks the seven that a review of the first release took out without failing a test.

Read the warning in `__main__.py` before you name a test.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@dataclass(frozen=True)
class Guard:
    promise: str
    group: str  # its file's name
    name: str
    text: str
    without: str
    tests: list[str]
    once_untested: bool = False

    @property
    def labels(self) -> set[str]:
        """The names that select it on the command line."""
        return {self.name, self.group} | ({"once-untested"} if self.once_untested else set())

    def places(self, sources: dict[Path, bytes]) -> list[Path]:
        """A file for each time that the text occurs."""
        return [file for file, source in sources.items() for _ in range(source.count(self.text.encode()))]

    def taken_out_of(self, source: bytes) -> bytes:
        return source.replace(self.text.encode(), self.without.encode())


def all_guards() -> list[Guard]:
    guards = []
    for file in sorted(HERE.glob("*.toml")):
        tables = tomllib.loads(file.read_text("utf-8"))
        promise = tables.pop("promise")
        guards += [Guard(promise, file.stem, name, **table) for name, table in tables.items()]
    return guards


def sources(root: Path) -> dict[Path, bytes]:
    """By their paths from the root."""
    files = (file for file in (root / "bot").rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(root): file.read_bytes() for file in files}
