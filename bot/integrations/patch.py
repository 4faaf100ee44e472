"""Reading and applying patches as models write them. A hunk is placed by its text: line numbers are never trusted."""

import codecs
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

MOST_FILES = 100

_ENVELOPE = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)", re.IGNORECASE)
_GIT_HEADER = re.compile(r'diff --git ("[^"]+"|a/.+(?= "?b/)|\S+) ("[^"]+"|b/.+|\S+)')
_SIGNATURE = re.compile(r"\n-- \n\d.*\Z")  # how `git format-patch` ends
_UNSUPPORTED = re.compile(r"GIT binary patch|Binary files .* differ|old mode \d|copy from |\w+ file mode 1[26]0000")


class BadPatch(Exception):
    """Says in English what to fix."""


@dataclass
class Hunk:
    lines: list[str] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)  # lines that it comes after
    at_end: bool = False

    def side(self, sign: str) -> list[str]:
        """The text before ("-") or after ("+")."""
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]

    def lacks_newline(self, sign: str) -> bool:
        return any(line[0] in (" ", sign) and following[0] == "\\" for line, following in pairwise(self.lines))


@dataclass
class FilePatch:
    old: str  # "" creates
    new: str  # "" deletes
    hunks: list[Hunk] = field(default_factory=list)


def parse(text: str) -> list[FilePatch]:
    lines = _SIGNATURE.sub("", text.removeprefix("\ufeff").replace("\r\n", "\n").strip("\n")).split("\n")
    files = _enveloped(lines) if any(map(_ENVELOPE.match, lines)) else _unified(_unfenced(lines))
    if not files:
        raise BadPatch("No file is named. Start each file with `--- a/PATH`, `+++ b/PATH` and `@@` lines.")
    if len(files) > MOST_FILES:
        raise BadPatch(f"A patch may change {MOST_FILES} files at most.")
    for file in files:
        unmarked = [hunk.lines[-1] for hunk in file.hunks if hunk.lines and hunk.lines[-1][:1] not in "+\\`"]
        if not file.old and unmarked and not any(line[:1] == "+" for hunk in file.hunks for line in hunk.lines):
            raise BadPatch(f"{file.new}: Every line of a new file must start with +.")
        file.hunks = [hunk for hunk in map(_tidied, file.hunks) if hunk.lines]
        if file.old == file.new and not any(line[0] in "+-" for hunk in file.hunks for line in hunk.lines):
            raise BadPatch(f"{file.old or 'A file without a name'} has no line that starts with + or -.")
    return files


def apply(text: str, hunks: list[Hunk]) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    newline = text.endswith("\n") or not text
    placed: list[tuple[int, int, Hunk]] = []
    for number, hunk in enumerate(hunks, 1):
        start = _place(lines, hunk, placed[-1][1] if placed else 0, f"Hunk {number}")
        placed.append((start, start + len(hunk.side("-")), hunk))
    result: list[str] = []
    done = 0
    for start, end, hunk in sorted(placed, key=lambda place: place[:2]):
        if start < done:
            raise BadPatch("Two hunks cover the same lines. Join them.")
        result += lines[done:start]
        original = iter(lines[start:end])
        for line in hunk.lines:
            found = next(original) if line[0] in " -" else line[1:]
            result += [found] if line[0] in " +" else []
        if hunk.lacks_newline("+") or hunk.lacks_newline("-"):
            newline = not hunk.lacks_newline("+")
        done = end
    result += lines[done:]
    return "\n".join(result) + ("\n" if newline and result else "")


def _place(lines: list[str], hunk: Hunk, after: int, name: str) -> int:
    old, anchored = hunk.side("-"), _past_anchors(lines, hunk.anchors)
    if not old:
        if lines and not (anchored or hunk.at_end):
            raise BadPatch(f"{name} has no context. Add the unchanged lines around it.")
        return len(lines) if hunk.at_end else anchored
    places = _matches(lines, old) or _matches([line.rstrip() for line in lines], [line.rstrip() for line in old])
    if not places:
        known = {line.rstrip() for line in lines}
        absent = next((f" It has no line {line[:200]!r}." for line in old if line.rstrip() not in known), "")
        raise BadPatch(f"{name} does not match the file.{absent} Read the file and copy its lines exactly.")
    if hunk.at_end or hunk.lacks_newline("-") or hunk.lacks_newline("+"):
        places = [place for place in places if place + len(old) == len(lines)] or places
    if anchored and not (places := [place for place in places if place >= anchored - 1][:1]):
        raise BadPatch(f"{name} does not come after its @@ line.")
    places = [place for place in places if place >= after] or places
    if len(places) > 1:
        numbers = ", ".join(str(place + 1) for place in places[:5])
        raise BadPatch(f"{name} fits in several places (lines {numbers}). Add context that tells them apart.")
    return places[0]


def _past_anchors(lines: list[str], anchors: list[str]) -> int:
    """The position after the last anchor, or 0 unless they name one place."""
    start = 0
    for anchor in anchors:
        found = [at for at in range(start, len(lines)) if lines[at].strip().startswith(anchor)]
        if not found or (len(found) > 1 and not start):
            return 0
        start = found[0] + 1
    return start


def _matches(lines: list[str], old: list[str]) -> list[int]:
    return [at for at, line in enumerate(lines) if line == old[0] and lines[at : at + len(old)] == old]


def _tidied(hunk: Hunk) -> Hunk:
    """Context often loses its leading space. At the end, such lines are remarks."""
    lines = list(hunk.lines)
    while lines and not lines[-1].startswith((" ", "+", "-", "\\ ")):
        lines.pop()
    marked = [line if line.startswith((" ", "+", "-", "\\ ")) else f" {line}" for line in lines]
    return Hunk(marked, hunk.anchors, hunk.at_end)


def _unfenced(lines: list[str]) -> list[str]:
    first = next((line for line in lines if line.startswith(("```", "--- ", "diff "))), "")
    fences = [at for at, line in enumerate(lines) if line.startswith("```")]
    return lines[fences[0] + 1 : fences[-1]] if first.startswith("```") and len(fences) > 1 else lines


def _unified(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    in_git_header, numbered = False, enumerate(lines)
    for at, line in numbered:
        following = [*lines[at + 1 : at + 3], "", ""]
        in_hunk = bool(files and files[-1].hunks)
        if header := _GIT_HEADER.fullmatch(line):
            files.append(_named(header[1], header[2]))
            in_git_header = True
        elif _starts_file(line, following, in_hunk):
            named = _named(line[4:], following[0][4:])
            # Git's header can stand alone, for a rename or an empty file.
            same = in_git_header and bool({named.old, named.new} & {files[-1].old, files[-1].new} - {""})
            if not same and named.old and named.new:
                named.old = named.new  # a backup and the file, as in `diff -u x.orig x`
            files[len(files) - same :] = [replace(named, hunks=[Hunk()])]
            in_git_header = False
            next(numbered)
        elif _UNSUPPORTED.match(line):
            raise BadPatch("Binary files, links, copies and changes of mode can't be patched. Use a command.")
        elif line.startswith("@@") and files:
            files[-1].hunks.append(Hunk(anchors=_anchor(line)))
            in_git_header = False
        elif in_hunk:
            files[-1].hunks[-1].lines.append(line)
        elif in_git_header and line.startswith("new file mode"):
            files[-1].old = ""
        elif in_git_header and line.startswith("deleted file mode"):
            files[-1].new = ""
    return files


def _starts_file(line: str, following: list[str], in_hunk: bool) -> bool:
    """Inside a hunk, the same two lines can be a change from `-- x` to `++ y`."""
    if not (line.startswith("--- ") and following[0].startswith("+++ ")):
        return False
    return not in_hunk or following[1].startswith("@@") or "/dev/null" in line + following[0]


def _named(old: str, new: str) -> FilePatch:
    old, new = _path(old), _path(new)
    if old[:2] in ("a/", "") and new[:2] in ("b/", "a/", ""):
        old, new = old[2:], new[2:]
    elif new.startswith("b/") and new[2:] == old:
        new = old
    return FilePatch(old, new)


def _path(text: str) -> str:
    text = text.partition("\t")[0].strip()
    if re.fullmatch(r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\["\\tn])+"', text):
        text = codecs.decode(text[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
    return "" if text.removeprefix("a").removeprefix("b").lstrip("/") == "dev/null" else text


def _anchor(line: str) -> list[str]:
    text = line.strip("@ \t")
    return [] if re.match(r"-?\d|\.\.\.|$", text) else [text]


def _enveloped(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    inside = False
    for line in lines:
        if header := _ENVELOPE.match(line):
            verb, path, inside = header[1].lower(), header[2].strip(), True
            files.append(FilePatch("" if verb == "add" else path, "" if verb == "delete" else path, [Hunk()]))
        elif not inside or line.lower().startswith("*** end patch"):
            inside = False
        elif line.lower().startswith("*** move to:"):
            files[-1].new = line.partition(":")[2].strip() or files[-1].new
        elif line.lower().startswith("*** end of file"):
            files[-1].hunks[-1].at_end = True
        elif line.startswith("@@"):
            if files[-1].hunks[-1].lines:
                files[-1].hunks.append(Hunk())
            files[-1].hunks[-1].anchors += _anchor(line)
        else:
            files[-1].hunks[-1].lines.append(line)
    return files


def created(hunks: list[Hunk]) -> str:
    """A new file's text. Its blank lines often lack their plus."""
    lines = [line for hunk in hunks for line in hunk.lines]
    if any(line[0] in " -" and line != " " for line in lines):
        raise BadPatch("Every line of a new file must start with +.")
    return apply("", [Hunk(["+" if line == " " else line for line in lines])])
