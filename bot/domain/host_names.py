"""Writing many hosts' names in little room."""

import re
from collections.abc import Iterable

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)")


def host_ranges(names: Iterable[str], room: int | None = None) -> str:
    """As in "web1–web12, db1", in the order given. What doesn't fit into `room` characters is counted: "… +7"."""
    series: list[list[str]] = []
    for name in names:
        if series and name == _successor(series[-1][-1]):
            series[-1].append(name)
        else:
            series.append([name])
    parts: list[str] = []
    for place, each in enumerate(series):
        part = f"{each[0]}–{each[-1]}" if len(each) > 2 else ", ".join(each)
        if room is not None and (room := room - len(part) - 2) < 0 and parts:
            return f"{', '.join(parts)} … +{sum(map(len, series[place:]))}"
        parts.append(part)
    return ", ".join(parts)


def mentioned(names: Iterable[str], text: str) -> list[str]:
    """A name may take an ending, as in Czech, but web12 is not web1."""
    said = text.lower()
    present = (name for name in names if name.lower() in said)
    return [name for name in present if re.search(rf"(?<!\w){re.escape(name.lower())}(?!(?<=\d)\d)", said)]


def by_number(name: str) -> str:
    """A sort key that puts web2 before web10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(10), name)


def _successor(name: str) -> str | None:
    found = _NUMBERED.fullmatch(name)
    return f"{found[1]}{int(found[2]) + 1:0{len(found[2])}}{found[3]}" if found else None
