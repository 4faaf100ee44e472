"""Two texts as one list of kept, removed and added lines."""

from difflib import SequenceMatcher

_LONGEST_ALIGNED = 500  # lines between the first change and the last; aligning them is quadratic


def diff_lines(before: str, after: str) -> list[str]:
    """Each line starts with " ", "-" or "+". An empty text has no lines."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    middle = _aligned(old[head : len(old) - tail], new[head : len(new) - tail])
    return [*_marked(" ", old[:head]), *middle, *_marked(" ", old[len(old) - tail :])]


def _shared_start(old: list[str], new: list[str]) -> int:
    shortest = min(len(old), len(new))
    return next((index for index in range(shortest) if old[index] != new[index]), shortest)


def _aligned(old: list[str], new: list[str]) -> list[str]:
    if max(len(old), len(new)) > _LONGEST_ALIGNED:
        return _marked("-", old) + _marked("+", new)
    lines = []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            lines += _marked(" ", old[old_start:old_end])
        else:
            lines += _marked("-", old[old_start:old_end]) + _marked("+", new[new_start:new_end])
    return lines


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line for line in lines]
