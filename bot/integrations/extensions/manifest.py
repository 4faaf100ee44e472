"""Reading what an extension offers, without running any of its code."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, StringConstraints, ValidationError

from bot.config.fields import Section, Word
from bot.config.files import BoundedLoader
from bot.domain.problem import Problem
from bot.domain.text import decode_text

MANIFEST, CODE = "extension.yaml", "extension.py"
MAX_BYTES = 1_000_000

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Event = Annotated[Literal["session_start", "tool_call", "tool_result", "turn_end"], Word]
Capability = Annotated[Literal["read", "user", "write", "shell", "network"], Word]
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value or ())


class Argument(Section):
    type: Annotated[Literal["string", "integer", "number", "boolean", "array", "object"], Word] = "string"
    description: str = ""
    optional: bool = False


class Declaration(Section):
    description: str = Field(min_length=1, max_length=1024)
    arguments: dict[Name, Argument] = {}


class Manifest(Section):
    description: str = ""
    capabilities: Annotated[tuple[Capability, ...], OneOrMany] = ()
    timeout_seconds: float = Field(30, gt=0, le=3600)
    tools: dict[Name, Declaration] = {}
    commands: Annotated[tuple[Name, ...], OneOrMany] = ()
    hooks: Annotated[tuple[Event, ...], OneOrMany] = ()


@dataclass(frozen=True, eq=False)
class Extension:
    folder: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def read_only(self) -> bool:
        """Saying nothing is not a promise."""
        return bool(self.manifest.capabilities) and set(self.manifest.capabilities) <= {"read", "user"}


def read_extension(folder: Path) -> Extension:
    try:
        manifest = Manifest.model_validate(yaml.load(decode_text(_read(folder / MANIFEST)), BoundedLoader) or {})
        ast.parse(_read(folder / CODE), CODE)
    except (OSError, ValueError, SyntaxError, RecursionError, yaml.YAMLError) as error:
        raise Problem("integrations.extension_skipped", name=folder.name, reason=_reason(error)) from None
    return Extension(folder, manifest)


def _read(file: Path) -> bytes:
    if not file.is_file():
        raise ValueError(f"{file.name} is missing")
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file.name} is over {MAX_BYTES} bytes")
    return file.read_bytes()


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault: Any = error.errors()[0]
        return f"{MANIFEST}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{MANIFEST}, line {error.problem_mark.line + 1}: {error.problem}"
    return " ".join(str(error).split())[:300]
