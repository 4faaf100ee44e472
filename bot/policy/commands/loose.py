"""A forgiving reading of any shell text, for labels and warnings. It never grants anything."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from bot.domain.package_data import data_table
from bot.policy.commands.syntax import parse

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_NESTING = 6
MAX_REPARSES = 20
DEEP_WORD_BYTES = 200  # past that nesting; each word holds all the deeper ones, which are read in their turn
PLAIN_WORD = re.compile(r"""([^\s'"\\]*)|'([^']*)'|"([^"\\]*)\"""")
SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
WRAPPERS = data_table("policy/commands/data/wrappers.toml")


@dataclass
class Outline:
    commands: list[list[str]] = field(default_factory=list)  # with wrappers taken off
    wrappers: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)  # of output redirects
    sources: list[str] = field(default_factory=list)  # of input redirects
    input_texts: list[str] = field(default_factory=list)  # here-documents and here-strings
    scripts: set[str] = field(default_factory=set)  # each is read once, or nested evals would multiply


@lru_cache(maxsize=1024)  # holds the largest plan, whose spec, lint and card all ask
def outline(command: str) -> Outline:
    """The result is shared, so never change it."""
    found = Outline()
    _add_script(found, command, 0)
    return found


def parse_lines(script: str) -> Node:
    """The grammar may take the lines after `a | b | c` for arguments of `c`. A `;` in the same place stops that."""
    source = bytearray(script.encode(errors="replace"))
    root = parse(script)
    for _ in range(MAX_REPARSES if "|" in script and "\n" in script else 0):
        gaps = [gap for node in descendants(root) if node.type == "command" and (gap := _line_end(node, source))]
        if not gaps:
            break
        for start, end in gaps:
            source[start:end] = b";".ljust(end - start)
        root = parse(source.decode())
    return root


def _line_end(command: Node, source: bytearray) -> tuple[int, int] | None:
    words = (child for child in command.children if child.type != "comment")
    gaps = ((word.end_byte, following.start_byte) for word, following in pairwise(words))
    return next((gap for gap in gaps if re.search(rb"(?<!\\)\n|#.*\n", source[gap[0] : gap[1]])), None)


def descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def base_name(program: str) -> str:
    return program.rpartition("/")[2]


def _add_script(found: Outline, script: str, depth: int) -> None:
    if depth > MAX_NESTING or script in found.scripts:
        return
    found.scripts.add(script)
    strays: dict[int, list[Node]] = {}
    around: list[int] = []  # where the substitutions around this node end
    first_text, first_command = len(found.input_texts), len(found.commands)
    for node in descendants(parse_lines(script.replace("\r\n", "\n"))):
        while around and around[-1] <= node.start_byte:
            around.pop()
        limit = DEEP_WORD_BYTES if len(around) > MAX_NESTING else None
        if node.type.endswith("_substitution"):
            around.append(node.end_byte)
        elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            # The grammar takes arguments after a redirect for more destinations.
            redirects = node.children_by_field_name("redirect")
            strays[body.end_byte] = [
                word for each in redirects for word in each.children_by_field_name("destination")[1:]
            ]
        elif node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            _add_command(found, [_unquoted(part, limit) for part in parts + strays.get(node.end_byte, [])], depth)
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            if target.type != "number":
                reads = any(child.type == "<" for child in node.children)
                (found.sources if reads else found.targets).append(_unquoted(target, limit))
        elif node.type in ("heredoc_body", "herestring_redirect"):
            found.input_texts.append((node.text or b"").decode(errors="replace"))
    if any(
        base_name(words[0]) in SHELLS and set(words[1:]) <= {"-s", "-e"} for words in found.commands[first_command:]
    ):
        for text in found.input_texts[first_text:]:
            _add_script(found, text, depth + 1)


def _add_command(found: Outline, words: list[str], depth: int) -> None:
    while words and (name := base_name(words[0])) in WRAPPERS:
        if name == "command" and words[1:2] in (["-v"], ["-V"]):
            return
        inner = _unwrap(words[1:], *WRAPPERS[name])
        if not inner:
            break
        found.wrappers.append(name)
        words = inner
    if not words or not words[0] or depth > MAX_NESTING:
        return
    found.commands.append(words)
    name = base_name(words[0])
    if name == "eval":
        _add_script(found, " ".join(words[1:]), depth + 1)
    for at, word in enumerate(words[1:-1], 1):
        if name in (*SHELLS, "su", "runuser") and re.fullmatch(r"-[a-z]*c|--command", word):
            _add_script(found, words[at + 1], depth + 1)
        elif name == "find" and word in ("-exec", "-execdir", "-ok"):
            end = next((end for end in range(at, len(words)) if words[end] in (";", "+")), len(words))
            _add_command(found, words[at + 1 : end], depth + 1)


def _unwrap(words: list[str], valued: str, operands: int) -> list[str]:
    at = 0
    while at < len(words) and re.match(r"-|\w+=", words[at]):
        last_of_bundle = f"-{words[at][-1]}" if re.fullmatch("-[nHEi]+[a-z]", words[at]) else words[at]
        at += 2 if last_of_bundle in valued.split() else 1
    return words[at + operands :]


def _unquoted(node: Node, limit: int | None) -> str:
    text = (node.text or b"")[:limit].decode(errors="replace")
    if plain := PLAIN_WORD.fullmatch(text):  # shlex is slow
        return "".join(plain.groups(""))
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text
