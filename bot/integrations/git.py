"""Changing a Git repository without running anything that the repository itself supplies.

Whoever may edit files may edit hooks and `.git/config`, so those are worth as much as a command.
"""

import asyncio
import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Self

from bot.hosts.host import Host

_MOST_OUTPUT = 16_000_000
_ENVIRONMENT = {"GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "GIT_PAGER": "cat"}
_ALWAYS = ("gc.auto=0", "maintenance.auto=false", "submodule.recurse=false", "core.fsmonitor=false")
_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")
# An allow-list, as new versions of Git and its add-ons keep bringing settings that name a program.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|safecrlf|whitespace|quotepath|editor|pager|excludesfile|sharedrepository|sparsecheckout(cone)?|hookspath)"
    r"|user\.(name|email)|remote\..+\.(url|pushurl|fetch|push|tagopt|gh-resolved)|lfs\.repositoryformatversion"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)|(branch|color|alias|advice|init|pull|push|fetch|rebase|gui)\..+"
)


class GitFailed(Exception):
    """What Git said, or in English why it was not asked."""


@dataclass(frozen=True)
class Repository:
    host: Host
    folder: str  # where paths start
    seconds: float
    trusted: bool = False  # a person allowed its hooks and settings to run

    async def at_root(self) -> Self:
        return replace(self, folder=(await self._git("rev-parse", "--show-toplevel")).removesuffix("\n"))

    async def places(self) -> list[str]:
        """The work tree, then Git's own folders. Settings and links can put each anywhere."""
        found = await self._git("rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir")
        return [posixpath.join(self.folder, line) for line in found.splitlines()]

    async def own_programs(self, editable: str) -> list[str]:
        """Hooks, settings and submodules that could run something. Settings under `editable` are not the owner's."""
        root = await self.at_root()
        fields = (await root._git("config", "--list", "--show-scope", "--show-origin", "-z")).split("\0")
        hooks, found = posixpath.join((await root.places())[2], "hooks"), []
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
            key, _, value = entry.partition("\n")
            if key == "core.hookspath" and scope != "command":
                hooks = value if value.startswith("~") else posixpath.join(root.folder, value)
            is_editable = bool(editable) and PurePosixPath(origin.removeprefix("file:")).is_relative_to(editable)
            if (scope in ("local", "worktree") or is_editable) and not _HARMLESS.fullmatch(key):
                found.append(f"{key} = {value}")
        if (folder := await self.host.stat(hooks)) and folder.kind == "folder":
            entries = await self.host.entries(hooks)
            found += [
                e.path for e in entries if e.kind != "folder" and e.mode & 0o111 and not e.path.endswith(".sample")
            ]
        staged = (await root._git("ls-files", "--stage", "-z")).split("\0")
        return found + ["submodule " + entry.partition("\t")[2] for entry in staged if entry.startswith("160000")]

    async def target(self, ref: str) -> tuple[str, list[str]]:
        """The commit that checking out `ref` leads to, and the words that make `git switch` go there."""
        listing = await self._git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes")
        refs = {name: commit for name, _, commit in (line.partition(" ") for line in listing.split("\n"))}
        if commit := refs.get(f"refs/heads/{ref}"):
            return commit, ["--no-guess", "--", ref]
        remote = [name for name in refs if name.startswith("refs/remotes/") and name.split("/", 3)[3:] == [ref]]
        if len(remote) == 1 and ref != "HEAD":
            return refs[remote[0]], [f"--create={ref}", "--track", remote[0]]
        commit = await self.commit_of(ref)
        return commit, ["--detach", commit]

    async def commit_of(self, ref: str) -> str:
        try:
            return (await self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")).strip()
        except GitFailed:
            raise GitFailed(f"There is no branch, tag or commit {ref}.") from None

    async def committed(self, name: str) -> tuple[str, str] | None:
        """The present commit, and this file's text in it or "". `git status` would run the repository's filters."""
        found = None
        with suppress(GitFailed):
            found = (commit := await self.commit_of("HEAD")), ""
            found = commit, await self._git("cat-file", "blob", f"{commit}:./{name}")
        return found

    async def altered_by(self, commit: str) -> list[str]:
        """The absolute paths that a switch to `commit` may write or remove."""
        root = await self.at_root()
        names = await root._git("diff-index", "--cached", "--name-only", "--no-renames", "-z", commit, "--")
        return [posixpath.join(root.folder, name) for name in names.split("\0") if name]

    async def switch(self, words: Sequence[str]) -> str:
        await self._git("switch", "--quiet", "--no-overwrite-ignore", *words)
        branch = (await self._git("branch", "--show-current")).strip()
        return f"On branch {branch}." if branch else f"HEAD is detached at {(await self.commit_of('HEAD'))[:12]}."

    async def files(self, paths: Sequence[str]) -> list[str]:
        """The absolute paths that a commit of `paths` would read."""
        names = await self._names(paths, "--cached", "--others", "--exclude-standard")
        if nested := [name for name in names if name.endswith("/")]:
            raise GitFailed(f"{nested[0]} is a repository of its own. Name the files to commit.")
        return [posixpath.normpath(posixpath.join(self.folder, name)) for name in names]

    async def commit(self, message: str, paths: Sequence[str]) -> str:
        """Whatever else is staged stays staged, and a failure leaves the index as it was."""
        new = "\0".join(await self._names(paths, "--others", "--exclude-standard"))
        head = await self._head()
        try:
            if new:
                await self._git("add", "--intent-to-add", *_FROM_STDIN, stdin=new)
            await self._git("commit", "-q", "--only", "--cleanup=whitespace", "--file=-", "--", *paths, stdin=message)
        except (GitFailed, asyncio.CancelledError):
            if new:
                await asyncio.shield(self._unstage(new, head))
            raise
        shown = await self._git("diff-tree", "-r", "--root", "--name-status", "--format=Committed %h: %s", "HEAD", "--")
        return shown.strip()

    async def _head(self) -> str:
        """Empty before the first commit."""
        return await self._git("rev-list", "-1", "--ignore-missing", "HEAD", "--")

    async def _unstage(self, names: str, head: str) -> None:
        with suppress(GitFailed):  # the commit's own failure says more
            if await self._head() == head:  # a hook can hang after the commit is made
                await self._git("rm", "--quiet", "--cached", "--force", "--ignore-unmatch", *_FROM_STDIN, stdin=names)

    async def _names(self, paths: Sequence[str], *options: str) -> list[str]:
        return [name for name in (await self._git("ls-files", "-z", *options, "--", *paths)).split("\0") if name]

    async def _git(self, *words: str, stdin: str = "") -> str:
        settings = _ALWAYS if self.trusted else (*_ALWAYS, "core.hooksPath=/dev/null")
        # A partial clone fetches what it lacks, through programs that its settings choose.
        env = _ENVIRONMENT if self.trusted else _ENVIRONMENT | {"GIT_ALLOW_PROTOCOL": "none"}
        command = shlex.join(["git", "-C", self.folder, *(word for each in settings for word in ("-c", each)), *words])
        data = stdin.encode(errors="surrogateescape")
        outcome = await self.host.run(command, seconds=self.seconds, stdin=data, env=env, keep=_MOST_OUTPUT)
        if outcome.exit_code is None:
            raise GitFailed(f"git {words[0]} was ended at the {self.seconds} s limit. Look at the status first.")
        if outcome.cut:
            raise GitFailed("The repository is too large to check. Use a command.")
        if not outcome.ok:
            raise GitFailed(outcome.text.strip() or f"git {words[0]} ended with exit code {outcome.exit_code}.")
        return outcome.stdout.decode(errors="surrogateescape")
