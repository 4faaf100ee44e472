"""Sorting a plan file's blocks into sections, and those into steps and checks, as their writer means them.

A `plain` reading knows only the sections' own names and Markdown's list markers.
"""

import re
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.plans.format.blocks import ITEM, Block, Fence, Heading, Text
from bot.plans.format.characters import folded, unescaped
from bot.plans.format.fences import Kind, label_of


class Section(Enum):
    CONTEXT = 0
    STEPS = 1
    CHECKS = 2


class Headings(NamedTuple):
    context: str
    steps: str
    checks: str


_KNOWN = data_table("plans/format/words.toml")
HEADINGS = {language: Headings(*names) for language, names in _KNOWN["headings"].items()}
WORDS = {kind: set(folded(words).split()) for kind, words in _KNOWN["words"].items()}
SECTIONS = {
    folded(name): section
    for section in Section
    for name in (*WORDS[section.name.lower()], *(headings[section.value] for headings in HEADINGS.values()))
}
_OPTION = re.compile(r"(?:^[\W\d_]*|\()([^\W\d_]+) ?#?(\d|(?<= )[^\W\d_])(?![^\W_])")


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folded(text))


def section_named(heading: str) -> Section | None:
    return SECTIONS.get(" ".join(words_of(heading)))


def options_in(text: str) -> list[str]:
    """The "2" of "Option 2" and the "b" of "Variante B", where they start a line or a bracket."""
    labels = (label for line in folded(text).split("\n") for label in _OPTION.findall(line))
    return [name for word, name in labels if word in WORDS["option"]]


def names_rollback(line: str) -> bool:
    """Whether it is only a label, such as "Rollback plan (if it fails):"."""
    words = set(words_of(line.partition("(")[0])) - WORDS["beside_rollback"]
    return bool(words) and words <= WORDS["rollback"]


MAX_ITEMS = 200

# A step's number that is no list marker to Markdown: "**3.**", "Step 3:", "(3)".
_LABEL = re.compile(
    r"(?:> )?(?P<bold>[*_]{0,3})(?:(?P<word>[^\W\d_]+) ?[#№]? ?)?[(#]?(?P<number>\d{1,3})(?P<closed>[*_]{0,3})"
    r"(?:(?P<mark> ?\\?[.):．）\u20e3–—-])(?!\d)|(?!\S))(?P<text>.*)"
)


@dataclass
class Item:
    """A step or a check, not yet understood."""

    line: int
    indent: int  # negative for a heading
    number: int | None
    text: str
    is_title: bool = False  # a heading or a bold line, numbered by a label
    has_list: bool = False  # a numbered one
    rest: list[Text | Fence] = field(default_factory=list)


def sections_of(found: list[Block], plain: bool) -> tuple[Heading, dict[Section, list[Block]], list[int]]:
    """The title, each section's blocks, and unclear headings' lines. A section of the writer's own is context."""
    title = next((block for block in found if isinstance(block, Heading)), None)
    if title is None or not unescaped(title.text) or (title.level > 1 and section_named(title.text)):
        raise Problem("plans.no_title", line=title.line if title else 1)
    sections: dict[Section, list[Block]] = {section: [] for section in Section}
    current, level, numbered = Section.CONTEXT, 6, False
    unclear: list[int] = []
    for index, block in enumerate(found):
        if block is title:
            continue
        if isinstance(block, Heading) and (named := section_named(block.text)) and _opens_section(block, level):
            current, level, numbered = named, block.level, bool(ITEM.fullmatch(block.text))
            sections[current].append(Text(block.line, 0, ""))
            continue
        if isinstance(block, Heading) and (block.level <= level or current is Section.CONTEXT):
            is_step = current is Section.STEPS and not numbered and _marked(block)
            first = _first_item(found, index + 1) if sections[Section.STEPS] else None
            under = current if is_step else _section_under(block, current, first)
            under = None if plain and under is not Section.CONTEXT else under
            unclear += [] if under else [block.line]
            current = under or Section.CONTEXT
        sections[current].append(block)
    return title, sections, unclear


def _opens_section(heading: Heading, level: int) -> bool:
    return heading.level <= level or not ITEM.fullmatch(heading.text)  # "### 3. Verify" is a step


def _first_item(found: list[Block], start: int) -> Item | None:
    for block in map(found.__getitem__, range(start, len(found))):
        if not isinstance(block, Fence) and ((item := _marked(block)) or isinstance(block, Heading)):
            return item
    return None


def _section_under(heading: Heading, current: Section, first: Item | None) -> Section | None:
    """For a heading that is not just a section's name. `first` opens its list, if that comes after some steps."""
    words = words_of(heading.text)
    rest = " ".join(word for word in words if word not in WORDS["part"])
    if rest in SECTIONS or (words and not rest):
        return SECTIONS.get(rest, current)
    if not first or WORDS["aside"].intersection(words) or _marked(heading):
        return Section.CONTEXT
    of_steps, counts_on = [SECTIONS.get(word) is Section.STEPS for word in words], (first.number or 0) > 1
    if any(of_steps) and counts_on:
        return Section.STEPS
    is_unclear = (counts_on and first.indent >= 0) or any(of_steps if first.number else of_steps[:1])
    return None if is_unclear else Section.CONTEXT


def items_of(section: list[Block], plain: bool) -> tuple[list[Block], list[Item]]:
    """The blocks that belong to no item, and the items."""
    loose: list[Block] = []
    items: list[Item] = []
    current: Item | None = None
    title = ""  # such as "Option 2"; it stays with its first step, for the card and the lint
    for block in section:
        item = (
            None if isinstance(block, Fence) or (plain and not ITEM.fullmatch(block.text)) else _marked(block, current)
        )
        if item and current and _heads_a_list(items, item):
            loose += items.pop().rest
            title, current = f"{current.text}\n", None
        if item and not (current and _is_nested(item, current, plain)):
            item.text, title = title + item.text, ""
            items.append(current := item)
            if len(items) > MAX_ITEMS:
                raise Problem("plans.too_many", line=block.line, limit=MAX_ITEMS)
        elif isinstance(block, Heading):
            current, title = None, f"{block.text}\n" if options_in(block.text) or names_rollback(block.text) else title
        elif isinstance(block, Fence) and not current and label_of(block).kind is not Kind.QUOTE:
            raise Problem("plans.outside_step", line=block.line)
        else:
            (current.rest if current else loose).append(block)
    return loose, items


def _marked(block: Heading | Text, current: Item | None = None) -> Item | None:
    indent = block.indent if isinstance(block, Text) else -2
    if marker := ITEM.fullmatch(block.text):
        return Item(block.line, indent, int(marker["number"]) if marker["number"] else None, marker["text"])
    label = _LABEL.fullmatch(block.text)
    if not label or (label["word"] and folded(label["word"]) not in WORDS["step"]):
        return None
    number, text = int(label["number"]), label["text"].replace(label["bold"], "", not label["closed"]).strip()
    is_next = current and current.number == number - 1 and (label["mark"] or not text[:1].islower())
    # One sign alone, as in "404: gone" or "Step 3 needs it", leaves the line text.
    signs = [label["bold"] or label["word"] or indent < 0, label["mark"], is_next]
    is_title = indent < 0 or bool(label["bold"] and block.text.endswith(label["bold"]))
    return Item(block.line, indent, number, text, is_title) if sum(map(bool, signs)) > 1 else None


def _is_nested(item: Item, current: Item, plain: bool) -> bool:
    if current.number is None or item.number is None:
        return item.indent > current.indent + 1 or current.number is not None
    if item.number == current.number + 1 and item.indent < current.indent + 3 and not (current.has_list or plain):
        return False
    current.has_list = True
    return item.indent > current.indent + 1


def _heads_a_list(items: list[Item], item: Item) -> bool:
    """Whether the last item, such as "### Step 1: Prepare", turns out to be a title over `item` and its like."""
    last, before = items[-1], items[-2].number or 0 if len(items) > 1 else 0
    starts_or_goes_on = item.number in (1, before + 1) if item.number else last.indent < 0
    return last.is_title and not item.is_title and starts_or_goes_on and Fence not in map(type, last.rest)
