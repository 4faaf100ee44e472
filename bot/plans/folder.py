"""The plan files in a workspace, or its runbooks. A plan's slug is its file's name without `.md`."""

import itertools
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.domain.problem import Problem
from bot.domain.text import NotUtf8, decode_text
from bot.plans.format.characters import folded, hidden_character

MAX_BYTES = 1_000_000
_SLUG_LENGTH = 60
_CYRILLIC = "абвгґдеєжзиіклмнопрстуфхцчшщыэюяъь"
_LATIN = "a,b,v,g,g,d,e,ye,zh,z,i,i,k,l,m,n,o,p,r,s,t,u,f,kh,ts,ch,sh,shch,y,e,yu,ya,,"
_TO_LATIN = str.maketrans(dict(zip(_CYRILLIC, _LATIN.split(","), strict=True)))


def slugify(text: str) -> str:
    slug = "-".join(re.findall("[a-z0-9]+", folded(text).removesuffix(".md").translate(_TO_LATIN)))
    if len(slug) > _SLUG_LENGTH:
        slug = slug[: _SLUG_LENGTH + 1].rsplit("-", 1)[0][:_SLUG_LENGTH]
    return slug or "plan"


def read_plan_file(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return decode(stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise Problem("plans.unreadable", path=str(file), reason=error.strerror) from None


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise Problem("plans.too_big", limit=MAX_BYTES // 1000)
    try:
        return decode_text(data)
    except NotUtf8 as error:
        raise Problem("plans.not_utf8", line=error.line) from None


class PlanFolder:
    def __init__(self, workspace: Path, kind: str = "plans") -> None:
        self._folder, self.kind = workspace / kind, kind

    @property
    def runbooks(self) -> "PlanFolder":
        return PlanFolder(self._folder.parent, "runbooks")

    def path(self, slug: str) -> Path:
        if not _is_slug(slug):
            raise Problem("plans.unknown", slug=slug)
        spellings = [self._folder / f"{slug}{suffix}" for suffix in (".md", ".MD", ".Md")]
        return next(filter(os.path.lexists, spellings), spellings[0])

    def shown_path(self, slug: str) -> str:
        return f"workspace/{self.kind}/{self.path(slug).name}"

    def read(self, slug: str) -> str:
        # A link could lead to any file that the bot can read, and everyone admitted may read plans.
        file = self.path(slug)
        if file.is_symlink() or not file.is_file():
            raise Problem("plans.no_file", path=self.shown_path(slug))
        return read_plan_file(file)

    def create(self, wanted_slug: str, text: str, taken: Callable[[str], bool] = lambda slug: False) -> str:
        """Write a new file and return its slug, numbered if the wanted one is in use."""
        base, in_use = slugify(wanted_slug), {slug.casefold() for slug in self.slugs()}
        candidates = (base if number == 1 else f"{base}-{number}" for number in itertools.count(1))
        free = (slug for slug in candidates if slug not in in_use and not taken(slug))
        with self._draft(text.encode()) as draft:
            return next(slug for slug in free if _link(draft, self.path(slug)))

    def replace(self, slug: str, content: str | bytes | None) -> None:
        """None deletes the file."""
        file = self.path(slug)
        with self._draft(content.encode() if isinstance(content, str) else content or b"") as draft:
            if file.exists():
                draft.chmod(stat.S_IMODE(file.stat().st_mode))
            if content is None:
                file.unlink(missing_ok=True)
            else:
                draft.replace(file)

    def keep_as(self, slug: str, other: str) -> None:
        try:
            self.path(slug).rename(self.path(other))
        except OSError as error:
            raise Problem("plans.unwritable", path=str(self._folder), reason=error.strerror) from None

    def stamps(self) -> list[tuple[str, int, int, int]]:
        """Each slug, with what changes when its file does."""
        found = []
        for slug in self.slugs():
            with suppress(FileNotFoundError):
                info = self.path(slug).lstat()
                found.append((slug, info.st_ino, info.st_size, info.st_ctime_ns))
        return found

    def slugs(self) -> list[str]:
        try:
            with os.scandir(self._folder) as entries:
                names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise Problem("plans.unreadable", path=str(self._folder), reason=error.strerror) from None
        return sorted(name[:-3] for name in names if name.endswith((".md", ".MD", ".Md")) and _is_slug(name[:-3]))

    def resolve(self, name: str) -> str | None:
        """The slug of the plan that a person means by a slug, a file name or a path."""
        folder, _, file = name.strip().strip("`'\"").replace("\\", "/").rpartition("/")
        known_places = (
            "",
            ".",
            self.kind,
            f"workspace/{self.kind}",
            f"{self._folder.parent.name}/{self.kind}".casefold(),
        )
        if folder.removeprefix("./").casefold() not in known_places and not self._is_here(folder):
            return None
        wanted = file[:-3] if file.lower().endswith(".md") else file
        if not _is_slug(wanted):
            return None
        slugs, loose = self.slugs(), folded(wanted)
        alike = [wanted] if wanted in slugs else [slug for slug in slugs if folded(slug) == loose]
        return alike[0] if len(alike) == 1 else None

    def _is_here(self, folder: str) -> bool:
        return "\0" not in folder and os.path.realpath(folder) == os.path.realpath(self._folder)

    @contextmanager
    def _draft(self, data: bytes) -> Iterator[Path]:
        """A complete copy on disk, for the caller to give its name."""
        draft = self._folder / f".{secrets.token_hex(8)}.tmp"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as stream:
                    stream.write(data)
                    stream.flush()
                    os.fsync(stream.fileno())
                yield draft
            finally:
                draft.unlink(missing_ok=True)
            _sync_folder(self._folder)
        except OSError as error:
            raise Problem("plans.unwritable", path=str(self._folder), reason=error.strerror) from None


def _is_slug(name: str) -> bool:
    return (
        bool(re.fullmatch(r"[^./\\\n\t][^/\\\n\t]*", name)) and not hidden_character(name) and len(name.encode()) < 250
    )


def _link(draft: Path, file: Path) -> bool:
    """Unlike a rename, a link never replaces a file that appeared meanwhile."""
    try:
        try:
            file.hardlink_to(draft)
        except PermissionError:  # a file system without links: claim the name, then fill it
            file.touch(exist_ok=False)
            draft.replace(file)
    except FileExistsError:
        return False
    return True


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
