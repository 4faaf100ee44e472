"""The skills, prompt templates and standing instructions in reach: the bundled ones, and the workspace's over them."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.skills.skill import Skill, read_skill, read_text

log = logging.getLogger(__name__)

STEERING = ("AGENTS.md", "skills", "templates", "prompts", "extensions")
MODE_SKILLS = ("agent", "ask", "orchestrator", "plan", "subagent")


def bundled(name: str) -> Path:
    """A top-level file of the project: inside the wheel, or in the checkout for an editable install."""
    package = Path(__file__).parent.parent
    return inside if (inside := package / "bundled" / name).exists() else package.parent / name


class SkillCatalog:
    """A flawed skill is reported in `problems`, and skipped if it is of no use. Edits take effect at the next turn."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._bundled: dict[str, Skill] = {}
        self._read: dict[Path, tuple[int, Skill | Problem]] = {}

    def skills(self) -> dict[str, Skill]:
        if not self._bundled:
            self._bundled = {skill.name: skill for skill in map(read_skill, _skill_files(bundled("skills")))}
        return self._bundled | {skill.name: skill for skill in self._own() if isinstance(skill, Skill)}

    def problems(self) -> list[Problem]:
        return [problem for found in self._own() for problem in _faults(found)]

    def instructions(self) -> str:
        file = self._workspace / "AGENTS.md"
        return read_text(file).strip() if file.is_file() else ""

    def prompts(self) -> dict[str, Path]:
        files = sorted((self._workspace / "prompts").glob("*.*"))
        return {file.name.partition(".")[0].lower(): file for file in files if file.suffix in (".j2", ".md")}

    def steered_by(self, paths: Iterable[str]) -> bool:
        """Whether any of these real paths is, or lies in, what steers the bot. Some file systems ignore case."""
        places = [*((self._workspace / name).resolve() for name in STEERING), bundled("skills").resolve()]
        return any(Path(path.lower()).is_relative_to(str(place).lower()) for path in paths for place in places)

    def _own(self) -> list[Skill | Problem]:
        return [self._load(file) for file in _skill_files(self._workspace / "skills")]

    def _load(self, file: Path) -> Skill | Problem:
        changed = file.stat().st_mtime_ns
        if file not in self._read or self._read[file][0] != changed:
            try:
                self._read[file] = changed, read_skill(file)
            except Problem as problem:
                self._read[file] = changed, problem
            for fault in _faults(self._read[file][1]):
                log.warning("%s", ENGLISH.tell_plain(fault))
        return self._read[file][1]


def _faults(found: Skill | Problem) -> tuple[Problem, ...]:
    return found.warnings if isinstance(found, Skill) else (found,)


def _skill_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    homes = [home for home in sorted(folder.iterdir()) if home.is_dir() and os.access(home, os.R_OK | os.X_OK)]
    return [file for home in homes for file in home.iterdir() if file.name.lower() == "skill.md" and file.is_file()]
