"""Many hosts' answers in the room of one: equal ones are told once, so that the odd host stands out."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.domain.host_names import host_ranges

LEAST_SHARE = 300  # characters; less of an odd answer tells nothing
_CUT = "\n[Cut. Ask one host for the rest.]"


@dataclass(frozen=True)
class Answer:
    text: str
    failed: bool = False
    trouble: tuple[str, ...] = ()  # why there is no real answer; equal on hosts with the same trouble


def fold(answers: Mapping[str, Answer], room: int) -> str:
    """The commonest answer, the odd ones, and then the hosts that gave none. The texts are masked already."""
    sets: dict[object, list[str]] = {}
    for name, answer in answers.items():
        sets.setdefault(answer.trouble or answer.text, []).append(name)
    first, *rest = sorted(sets.values(), key=lambda names: (bool(answers[names[0]].trouble), -len(names)))
    usual, names_room = answers[first[0]].text, room // 8
    summary = f"[Hosts: {len(answers)}. Different answers: {len(sets)}.]"
    if any("Cut: " in answer.text[-400:] for answer in answers.values()):
        summary += "\n[Only the part shown was compared. To compare all of it, use sha256sum.]"
    heading = _heading(first, answers, names_room)
    spare = room - len(summary) - len(heading) - names_room - 100  # the last two are for the line on those left out
    reserved = min(len(usual), spare * 2 // 3)
    spare -= reserved
    blocks, left_out = {}, []
    for place, names in enumerate(sorted(rest, key=lambda names: not answers[names[0]].trouble)):
        label, answer = _heading(names, answers, names_room), answers[names[0]]
        share = min(max(spare // (len(rest) - place), LEAST_SHARE), spare - len(label) - 1)
        if share < min(len(answer.text), LEAST_SHARE // 3):
            left_out += names
            continue
        blocks[names[0]] = label + _cut(answer.text if answer.trouble else _shortest(answer.text, usual), share)
        spare -= len(blocks[names[0]]) + 1
    lines = [summary, heading + _cut(usual, reserved + spare), *(blocks[each[0]] for each in rest if each[0] in blocks)]
    if left_out:
        lines.append(f"[No room for the other answers, from {host_ranges(left_out, names_room)}. Ask fewer hosts.]")
    return "\n".join(lines)


def _heading(names: Sequence[str], answers: Mapping[str, Answer], room: int) -> str:
    count = f" ({len(names)} hosts)" if names[1:] else ""
    trouble = f": failed{', as this one did' if names[1:] else ''}" if answers[names[0]].trouble else ""
    return f"== {host_ranges(names, room)}{count}{trouble}\n"


def _shortest(text: str, usual: str) -> str:
    if len(text) <= LEAST_SHARE:
        return text
    changes = list(difflib.unified_diff(usual.split("\n"), text.split("\n"), n=1, lineterm=""))[2:]
    return min(text, "\n".join(["[As the first answer, except:]", *changes]), key=len)


def _cut(text: str, room: int) -> str:
    """The end stays, since a tool's notes and the exit code are there."""
    if len(text) <= room:
        return text
    room = max(room - len(_CUT) - 1, 0)
    return f"{text[: room - room // 4]}{_CUT}\n{text[len(text) - room // 4 :]}"
