"""Reading one SKILL.md, in the Agent Skills format."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from bot.domain.problem import Problem
from bot.domain.text import NotUtf8, decode_text

MAX_BYTES = 200_000
MAX_FRONTMATTER = 8_000
MAX_NESTING = 100
MAX_DESCRIPTION = 1024

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_ENTRY = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n+[ \t].*)*)", re.MULTILINE)
_NAME = re.compile(r"(?!.{65})[a-z0-9]+(-[a-z0-9]+)*")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    warnings: tuple[Problem, ...] = ()  # where it departs from the format


def read_text(file: Path) -> str:
    """A small text file, however an editor saved it."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Problem("skills.unreadable", path=str(file), reason=error.strerror) from None
    if len(data) > MAX_BYTES:
        raise Problem("skills.too_large", path=str(file), limit=MAX_BYTES)
    try:
        return re.sub(r"\r\n?", "\n", decode_text(data))
    except NotUtf8 as error:
        raise Problem("skills.not_utf8", path=str(file), line=error.line) from None


def read_skill(file: Path) -> Skill:
    """Other keys are ignored, `allowed-tools` among them: a skill never widens a mode."""
    text = read_text(file)
    found = _FRONTMATTER.match(text)
    if not found or len(found[1]) > MAX_FRONTMATTER or len(re.findall(r"[\[{]", found[1])) > MAX_NESTING:
        raise Problem("skills.no_frontmatter", path=str(file), limit=MAX_FRONTMATTER)
    fields = _fields(found[1])
    name, description = fields.get("name", "").lower(), " ".join(fields.get("description", "").split())
    body, warnings = text[found.end() :].strip(), []
    if not _NAME.fullmatch(name):
        name = re.sub(r"[ _.]+", "-", file.parent.name.lower())
        warnings.append(Problem("skills.stand_in", path=str(file), field="name", value=name))
    if not description:
        description = body.partition("\n")[0].strip("# ")[:200]
        warnings.append(Problem("skills.stand_in", path=str(file), field="description", value=description))
    if len(description) > MAX_DESCRIPTION:
        description = description[: MAX_DESCRIPTION - 1] + "…"
        warnings.append(Problem("skills.clipped", path=str(file), limit=MAX_DESCRIPTION))
    if not _NAME.fullmatch(name):
        raise Problem("skills.bad_name", path=str(file))
    if not description:
        raise Problem("skills.bad_description", path=str(file))
    return Skill(name, description, body, file.parent, tuple(warnings))


def _fields(frontmatter: str) -> dict[str, str]:
    frontmatter = frontmatter.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    if (fields := _as_yaml(frontmatter)) is not None:
        return fields
    # Published skills often leave a colon or brackets unquoted. One such entry must not spoil the others.
    fields = {}
    for entry in _ENTRY.finditer(frontmatter):
        fields |= _as_yaml(entry[0]) or {entry[1].lower(): entry[2].strip()}
    return fields


def _as_yaml(text: str) -> dict[str, str] | None:
    try:
        loaded = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(loaded, dict):
        return None
    return {str(key).strip().lower(): value.strip() for key, value in loaded.items() if isinstance(value, str)}
