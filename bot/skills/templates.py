"""Rendering prompts, in Jinja2's sandbox. A file in the workspace's `templates/` replaces the built-in one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jinja2 import FunctionLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.domain.problem import Problem
from bot.skills.skill import read_text


class Templates:
    def __init__(self, *folders: Path) -> None:
        self._folders = folders
        self._environment = ImmutableSandboxedEnvironment(
            loader=FunctionLoader(self._load), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )

    def render(self, name: str, /, **values: Any) -> str:
        return self.render_each(name, [values])[0]

    def render_each(self, name: str, variants: Iterable[dict[str, Any]]) -> list[str]:
        try:
            template = self._environment.get_template(name)
            return [template.render(values).strip() for values in variants]
        except Problem:
            raise
        except Exception as error:  # a template can raise anything that Python can
            raise Problem("skills.bad_template", name=name, reason=str(error)) from None

    def _find(self, name: str) -> tuple[Path, int] | None:
        files = (folder / name for folder in self._folders if Path(name).name == name)
        return next(((file, file.stat().st_mtime_ns) for file in files if file.is_file()), None)

    def _load(self, name: str) -> Any:
        found = self._find(name)
        return found and (read_text(found[0]), str(found[0]), lambda: self._find(name) == found)
