"""Finding the lines that match a pattern.

A match counts only in masked text, or patterns could guess a secret letter by letter. A host's own grep is used only
to tell which files and places need no look.
"""

import asyncio
import math
import re
import shlex
import time
from collections import deque
from contextlib import suppress
from typing import Any

from bot.domain.problem import Problem
from bot.hosts.files.disk import FileInfo
from bot.hosts.files.document import BLOCK, Document, Mask, NotText, Window
from bot.hosts.files.walking import Names, Report, shown_path, walk
from bot.hosts.host import Host

_WIDEST_LINE = 400
_MOST_PLACES = 500
_OR_A_BYTE_ORDER_MARK = r"|^(?:\xff\xfe|\xfe\xff|\xef\xbb\xbf|\x00\x00\xfe\xff)"
_PLACES = f'{{ grep -anbP -m {_MOST_PLACES} -e "$2" -- "$1"; echo "exit:$?"; }} | cut -b 1-50 | cut -d : -f 1,2'


class Pattern:
    def __init__(self, text: str, ignore_case: bool, seconds: float) -> None:
        import regex  # type: ignore[import-untyped]  # unlike `re`, it can be given a deadline

        self._deadline = time.monotonic() + seconds
        try:
            if len(text) > 2000 or _copies(text) > 100_000:
                raise ValueError("it is too long or repeats too much")
            self._compiled = regex.compile(text, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise Problem("hosts.bad_pattern", pattern=text[:100], reason=str(error)) from None
        self._sees_past_lines = bool(re.search(r"\\[AZzG]|\(\?<?!|\(\?>|[*+?}]\+", text))
        # A host's grep sees bytes. Where that could hide a match, every line that is not ASCII is worth a look.
        by_bytes = not re.search(r"[.[]|\\[A-Za-z]", re.sub(r"\\\W|\.[*+]", "", text)) and text.isascii()
        foreign = "" if by_bytes else r"[\x80-\xff]|"
        self.for_host = f"(*ANYCRLF)(?m){foreign}(?{'i' if ignore_case else ''}:{text})"

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    def search(self, text: str, seconds: float = math.inf) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return self._compiled.search(text, timeout=min(seconds, self.seconds_left), concurrent=True)

    def may_be_in(self, text: str) -> bool:
        """One quick look at many lines."""
        with suppress(TimeoutError):
            return self._sees_past_lines or bool(self.search(text, seconds=0.1))
        return True


def _copies(pattern: str) -> int:
    """`regex` unrolls counted repeats, so nested ones could fill the memory as it compiles."""
    counts = [(bool(group), int(count)) for group, count in re.findall(r"(\)?)\{(\d+)", pattern)]
    single = max((count for group, count in counts if not group), default=1)
    return max(single, 1) * math.prod(count or 1 for group, count in counts if group)


class Search:
    def __init__(self, host: Host, pattern: Pattern, context: int, report: Report, mask: Mask) -> None:
        self._host, self._pattern, self._context, self._report, self._mask = host, pattern, context, report, mask
        self._shown = "", 0  # the file and line that were reported last
        self._owed = 0  # lines of context still to follow
        self.note = ""

    async def folder(self, root: str, names: Names) -> None:
        waiting: list[tuple[str, FileInfo]] = []
        async for batch in walk(self._host, root, self._report, names.may_hold):
            # Links to files count: sites-enabled holds nothing else.
            waiting += [(name, entry) for name, entry in batch if entry.kind in ("file", "link") and names.match(name)]
            while len(waiting) >= 100 and not self._report.full:
                await self._files(root, waiting[:100])
                del waiting[:100]
            if self._report.full:
                return
        await self._files(root, waiting)

    async def _files(self, root: str, files: list[tuple[str, FileInfo]]) -> None:
        small = [entry.path for _, entry in files if entry.kind == "file" and 0 < entry.size < 4 * BLOCK]
        ruled_out = await self._without_match(small)
        for name, entry in files:
            if self._report.full or entry.path in ruled_out:
                continue
            try:
                with suppress(NotText):
                    await self.file(entry.path, shown_path(root, name))
            except Problem as problem:
                if entry.kind != "link" or problem.phrase.key != "hosts.is_folder":
                    self._report.skip(problem)

    async def _without_match(self, paths: list[str]) -> set[str]:
        if len(paths) < 3:
            return set()
        with suppress(Problem):
            command = shlex.join(["grep", "-aLZP", "-e", self._pattern.for_host + _OR_A_BYTE_ORDER_MARK, "--", *paths])
            seconds = self._pattern.seconds_left
            outcome = await self._host.run(command, seconds=seconds, env={"LC_ALL": "C"}, keep=1 << 20)
            return set(outcome.stdout.decode(errors="surrogateescape").split("\0"))
        return set()

    async def file(self, path: str, name: str) -> None:
        document = await Document.open(self._host, path)
        if document.partial:
            self.note = f"{name}: {document.note}"
        places, complete = await self._places(document)
        number, offset, within_line, self._owed = 1, 0, False, 0
        while offset < document.size and not self._report.full:
            while places and places[0][1] < offset:
                places.popleft()
            if places and not self._owed and not within_line:
                number, offset = places[0]
            elif complete and not self._owed and not within_line:
                return
            window = await document.window(offset, BLOCK // 16 if places else BLOCK)
            lines, number, offset = await asyncio.to_thread(self._scan, window, name, number)
            within_line = not window.data.startswith(b"\n", offset - window.start - 1)
            for line in lines:
                self._report.add(line)
            if offset <= window.offset:  # the file shrank
                return

    async def _places(self, document: Document) -> tuple[deque[tuple[int, int]], bool]:
        """The numbers and offsets of lines worth a look, and whether those are all."""
        answer = await document.ask_host(_PLACES, self._pattern.for_host, seconds=self._pattern.seconds_left)
        if not answer or not re.fullmatch(rb"(\d+:\d+\n)*exit:[01]\n", answer):
            return deque(), False
        places = deque((int(number), int(offset)) for number, offset in re.findall(rb"(\d+):(\d+)", answer))
        complete = len(places) < _MOST_PLACES
        places.appendleft((1, 0))  # a byte order mark would hide the first line from `^`
        return places, complete

    def _scan(self, window: Window, name: str, number: int) -> tuple[list[str], int, int]:
        """The lines to report, then the number and offset to go on from. It blocks."""
        if not self._owed and not self._pattern.may_be_in(window.text()):
            begin, end = window.offset - window.start, window.end - window.start
            end = end if window.is_last else window.data.rfind(b"\n", begin, end) + 1 or end
            return [], number + window.data.count(b"\n", begin, end), window.start + end
        earlier, lines = window.lines(self._mask)
        found: list[str] = []
        for line in lines:
            if line.text is not None and (match := self._pattern.search(line.text)):
                for back in range(min(self._context, len(earlier)), 0, -1):
                    found += self._line(name, number - back, "-", earlier[-back])
                found += self._line(name, number, ":", line.text, match.start())
                self._owed = self._context
            elif self._owed and self._shown != (name, number):
                found += self._line(name, number, "-", line.text)
                self._owed -= 1
            earlier.append(line.text)
            number += line.whole
        return found, number, lines[-1].end if lines else window.offset

    def _line(self, name: str, number: int, sign: str, text: str | None, around: int = 0) -> list[str]:
        last_name, last_number = self._shown
        if name == last_name and number <= last_number:
            return []
        gap = ["--"] if self._context and last_name and (last_name, last_number + 1) != (name, number) else []
        self._shown = name, number
        if text is None:
            return gap
        if len(text) > _WIDEST_LINE:
            start = max(around - _WIDEST_LINE // 4, 0)
            text = "…" * (start > 0) + text[start : start + _WIDEST_LINE] + "…" * (start + _WIDEST_LINE < len(text))
        return [*gap, f"{name}{sign}{number}{sign}{text}"]
