"""Looking at a Git repository, and the three changes that need no command."""

import asyncio
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bot.config.schema import Config
from bot.domain.problem import Phrase
from bot.policy.permissions import Effect
from bot.tools.context import Context
from bot.tools.editing import file_effect
from bot.tools.tool import EDITING, Arguments, Refusal, Result, tool

if TYPE_CHECKING:
    from bot.integrations.git import Repository

_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv")


def _has_git(config: Config) -> bool:
    return bool(config.hosts or shutil.which("git"))


def _not_an_option(ref: str) -> str:
    if (ref := ref.strip()).startswith("-") or not ref.isprintable():
        raise ValueError("it must name a branch, tag or commit; options are not taken")
    return ref


Ref = Annotated[str, AfterValidator(_not_an_option)]
Paths = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class InRepository(Arguments):
    paths: Paths = Field([], description="Relative to repo")
    repo: str = Field(".", description="Folder")
    host: str = ""


class GitInspect(InRepository):
    action: Literal["status", "diff", "log", "show", "blame", "branches"]
    ref: Ref = Field("", description="Commit, branch or range")
    staged: bool = False
    count: int = Field(20, gt=0, le=500, description="Commits in log")
    lines: str = Field("", pattern=r"^(\d+[,-]\d+)?$", description="For blame, such as 10,40")


class GitChange(InRepository):
    action: Literal["checkout", "new_branch", "commit"]
    ref: Ref = Field("", description="What to check out, or the new branch's name")
    start: Ref = Field("", description="Where a new branch starts; default HEAD")
    message: str = ""
    hooks: bool = Field(False, description="Let the repository's hooks run; asks the user")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action == "commit" and (self.ref or self.start or not (self.message.strip() and self.paths)):
            raise ValueError("commit needs message and paths, and goes to the current branch")
        if self.action != "commit" and (self.paths or not self.ref):
            raise ValueError(f"{self.action} needs ref, and takes no paths")
        if self.action == "checkout" and self.start:
            raise ValueError("checkout takes no start; use new_branch")
        return self


def _question(given: GitInspect) -> list[str]:
    ref, paths = [given.ref] if given.ref else [], ["--", *given.paths]
    if given.action == "blame" and len(given.paths) != 1:
        raise Refusal("blame needs exactly one path.")
    lines = ["-L", given.lines.replace("-", ",")] if given.lines else []
    return {
        "status": ["status", "--short", "--branch", *paths],
        "diff": ["diff", *_PLAIN, *["--cached"] * given.staged, *ref, *paths],
        "log": ["log", *_PLAIN, "-n", str(given.count), "--date=short", "--format=%h %ad %an%d %s", *ref, *paths],
        "show": ["show", *_PLAIN, "--stat", "--patch", *ref, *paths],
        "blame": ["blame", "--date=short", *lines, *ref, *paths],
        "branches": ["branch", "--no-color", "--all", "--verbose"],
    }[given.action]


@tool(family="git", gist="status, diff, log, blame", usable=_has_git)
async def git_inspect(given: GitInspect, context: Context) -> Result:
    """Read a Git repository's state or history."""
    host, folder = context.locate(given.host, given.repo)
    command = shlex.join(["git", "-C", await host.resolve(folder), *_question(given)])
    seconds = context.services.config.limits.command_seconds
    outcome = await context.services.shell.run(given.host, command, seconds=seconds, keep=context.characters)
    text = await asyncio.to_thread(context.services.masker.mask, outcome.text.rstrip()) or "(nothing)"
    text += "\n[Cut. Narrow it with paths.]" * outcome.cut
    text += f"\n[Ended at the {seconds} s limit.]" * (outcome.exit_code is None)
    return Result(text, failed=not outcome.ok)


@contextmanager
def _explained(context: Context) -> Iterator[None]:
    from bot.integrations.git import GitFailed

    try:
        yield
    except GitFailed as failure:
        raise Refusal(context.services.masker.mask(str(failure))[-context.characters :]) from None


async def _open(given: GitChange, context: Context) -> "tuple[Repository, list[str]]":
    """The repository, and the programs of its own that the call lets run."""
    from bot.integrations.git import Repository

    host, folder = context.locate(given.host, given.repo)
    repository = Repository(host, await host.resolve(folder), context.services.config.limits.command_seconds)
    programs = await repository.own_programs("" if host.name else str(context.folder))
    if programs and not given.hooks:
        raise Refusal(
            f"Not done: this repository has hooks or settings that may run programs ({'; '.join(programs[:10])}). "
            "Call again with hooks: true, which needs the same permission as a command."
        )
    return repository, programs


async def _course(given: GitChange, repository: "Repository") -> tuple[list[str], list[str]]:
    """The words for `git switch`, and the files that it may alter."""
    if given.action == "checkout":
        commit, words = await repository.target(given.ref)
    elif given.start:
        commit = await repository.commit_of(given.start)
        words = [f"--create={given.ref}", commit]
    else:
        return [f"--create={given.ref}"], []
    return words, await repository.altered_by(commit)


async def _changing(given: GitChange, context: Context) -> Effect:
    with _explained(context):
        repository, programs = await _open(given, context)
        places = await repository.places()
        if given.action == "commit":
            altered, touched = [], await repository.files(given.paths)
            preview = [given.message.strip(), "", *given.paths]
        else:
            altered = touched = preview = (await _course(given, repository))[1]
    hidden = [*map(str, context.services.inventory.protected), *await repository.host.hidden_paths()]
    for path in touched:
        if any(map(PurePath(path).is_relative_to, hidden)):
            await repository.host.stat(path)  # refuses what is hidden on that host
    key = {"commit": "code.commit", "checkout": "code.checkout", "new_branch": "code.new_branch"}[given.action]
    summary = Phrase(key, ref=given.ref, path=places[0])
    # Following links costs a round trip for each on a host, and matters only here.
    effect = await file_effect(
        context, "write", given.host, places + ([] if repository.host.name else altered), summary
    )
    if given.hooks:
        permissions = effect.permissions if effect.host else tuple(dict.fromkeys(("terminal", *effect.permissions)))
        effect = replace(effect, permissions=permissions, summary=Phrase("code.with_hooks", action=summary))
    shown = context.services.masker.mask("\n".join([*preview, "", *programs]).strip())
    return replace(effect, paths=tuple(dict.fromkeys([*effect.paths, *altered])), preview=shown, preview_language="")


@tool(EDITING, effect=_changing, family="git", gist="branch, commit", usable=_has_git)
async def git_change(given: GitChange, context: Context) -> str:
    """Check out a ref, start and switch to a new branch, or commit exactly the given paths."""
    with _explained(context):
        repository = replace((await _open(given, context))[0], trusted=given.hooks)
        if given.action == "commit":
            return await repository.commit(given.message, given.paths)
        return await repository.switch((await _course(given, repository))[0])
