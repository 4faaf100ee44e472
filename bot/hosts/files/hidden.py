"""Recognising on an SSH host what `read_only.hide` lists."""

from collections.abc import Sequence
from contextlib import suppress

from bot.hosts.files.disk import Disk


class HiddenPaths:
    """It follows their links once, so it is good for one tool call or task."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.named = named
        self._followed: list[str] | None = None

    async def on(self, disk: Disk) -> list[str]:
        """The paths as they are named, and where they lead on that disk."""
        if self._followed is None:
            paths = list(self.named)
            for path in self.named:
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # no tool gets through either
                    paths.append(await disk.real_path(path))
            self._followed = list(dict.fromkeys(paths))
        return self._followed

    async def among(self, disk: Disk, paths: list[str]) -> set[str]:
        """Those of the resolved `paths` that are hidden, or in a hidden folder."""
        roots = tuple(map(_as_prefix, await self.on(disk)))
        return {path for path in paths if _as_prefix(path).startswith(roots)}


def _as_prefix(path: str) -> str:
    return path.rstrip("/").lower() + "/"  # without case, as on macOS
