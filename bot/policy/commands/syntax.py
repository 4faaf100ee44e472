"""Finding the simple commands of a line, through allow-listed syntax only."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

from bot.policy.commands.verdict import Refusal
from bot.policy.commands.words import Simple, Word, split, unsupported

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LENGTH = 4000
MAX_DEPTH = 40
MAX_COMMANDS = 200

GROUPS = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
GROUPS |= {"if_statement", "elif_clause", "else_clause", "do_group"}
OPERATORS = {";", "&&", "||", "|", "|&", "(", ")"}
KEYWORDS = {"{", "}", "!", "if", "then", "elif", "else", "fi", "do", "done"}
# Blanks to the grammar, but part of a word to bash; or invisible to whoever reads the line.
HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\xa0\u1680\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000\ud800-\udfff\ufeff]")
GAP = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n)*")
# Lower case and no underscore: no variable that steers a shell or a program is named so, except zsh's paths.
LOOP = re.compile(r"for[ \t]+(?!\w*path\b)([a-z][a-z0-9]*)[ \t]+in([ \t].*?)[;\n]\s*", re.DOTALL)
EMPTY_ECHO = re.compile(rb"\A\s*(?:echo|true)[ \t]*\|[ \t]*\Z")
PLAIN_VALUE = re.compile(r"[\w./:@=+-]+", re.ASCII)


def parse(command: str) -> Node:
    from tree_sitter import Parser

    return Parser(_bash()).parse(command.encode(errors="replace")).root_node


def simple_commands(command: str) -> list[Simple]:
    """Every command that the line may run, with loops unrolled."""
    if len(command) > MAX_LENGTH:
        raise Refusal("policy.too_long", "Split the line.", limit=MAX_LENGTH)
    if hidden := HIDDEN.search(command):
        raise Refusal("policy.hidden_character", "Retype the line without it.", code=f"U+{ord(hidden[0]):04X}")
    root = parse(command)
    if root.has_error:
        raise Refusal("policy.unparsed", "Check the quotes and brackets, or split the line.")
    found: list[Simple] = []
    for simple in _Walk(command.encode()).commands(root, {}, 0):
        found.append(simple)
        if len(found) > MAX_COMMANDS:
            raise too_complex()
    return found


def too_complex() -> Refusal:
    return Refusal("policy.too_complex", "Split the line into simpler ones.")


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class _Walk:
    """Accounts for every byte, so that nothing the grammar skipped or joined can mean something else to bash."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.loop_names: list[str] = []

    def commands(self, node: Node, variables: Mapping[str, str], depth: int) -> Iterator[Simple]:
        if depth > MAX_DEPTH:
            raise too_complex()
        if node.type in ("command", "test_command"):
            yield self._simple(node, variables)
        elif node.type == "redirected_statement":
            yield from self._redirected(node, variables, depth)
        elif node.type == "for_statement":
            yield from self._loop(node, variables, depth)
        elif node.type in GROUPS:
            yield from self._group(node, variables, depth)
        elif not self._is_punctuation(node):
            raise unsupported(self._text(node))

    def _group(self, node: Node, variables: Mapping[str, str], depth: int) -> Iterator[Simple]:
        at, end = (0, len(self.source)) if node.type == "program" else (node.start_byte, node.end_byte)
        if node.type == "subshell" and self._text(node).startswith("(("):
            raise unsupported(self._text(node))
        for child in node.children:
            self._require_gap(at, child.start_byte)
            at = child.end_byte
            yield from self.commands(child, variables, depth + 1)
        self._require_gap(at, end)

    def _simple(self, node: Node, variables: Mapping[str, str]) -> Simple:
        self._require_word_end(node)
        words, inputs = split(self._text(node), variables)
        if not words:
            raise unsupported(self._text(node))
        after_empty_echo = b"<" not in self.source and EMPTY_ECHO.search(self.source, 0, node.start_byte)
        return Simple(tuple(words), inputs == [Word("/dev/null")] or bool(after_empty_echo))

    def _redirected(self, node: Node, variables: Mapping[str, str], depth: int) -> Iterator[Simple]:
        body = node.child_by_field_name("body")
        if body is None or body.start_byte != node.start_byte:
            raise unsupported(self._text(node))
        if body.type == "command":
            yield self._simple(node, variables)
            return
        self._require_word_end(node)
        # The grammar hangs `a | b 2>/dev/null -D x` on the whole pipeline, with `-D x` as destinations.
        words, _ = split(self.source[body.end_byte : node.end_byte].decode(), variables)
        if words or re.search(rb"[ \t](\d+|\S*\})[<>]\Z", self.source[: body.end_byte + 1]):
            raise unsupported(self._text(node))
        yield from self.commands(body, variables, depth + 1)

    def _loop(self, node: Node, variables: Mapping[str, str], depth: int) -> Iterator[Simple]:
        body = node.children[-1]
        head = LOOP.fullmatch(self.source[node.start_byte : body.start_byte].decode())
        if not head or head[1] in self.loop_names or len(self.loop_names) > 2:
            raise unsupported(self._text(node))
        values, _ = split(head[2], variables)
        if not values or all(child.type == "comment" for child in body.named_children):
            raise unsupported(self._text(node))
        self.loop_names.append(head[1])
        for value in values:
            known = {head[1]: value.text} if value.literal and PLAIN_VALUE.fullmatch(value.text) else {}
            yield from self.commands(body, {**variables, **known}, depth + 1)
        self.loop_names.pop()

    def _is_punctuation(self, node: Node) -> bool:
        before = self.source[max(node.start_byte - 1, 0) : node.start_byte]
        if node.type == "comment":
            return before in b" \t\n;" and b"\n" not in self.source[node.start_byte : node.end_byte]
        if node.type in KEYWORDS:
            return self.source[node.end_byte : node.end_byte + 1] in b" \t\n;|&)<>"
        return node.type in OPERATORS

    def _require_word_end(self, node: Node) -> None:
        if self.source[node.end_byte : node.end_byte + 1] not in b" \t\n;|&)<>":
            raise unsupported(self._text(node))
        # After blanks, only an operator, a redirect, a comment or the line's end may follow.
        if not re.match(rb"(?:[ \t]|\\\n)*(?:[\n;|&)<>#]|\d[<>]|\Z)", self.source[node.end_byte :]):
            raise unsupported(self._text(node))

    def _require_gap(self, start: int, end: int) -> None:
        if not GAP.fullmatch(self.source, start, end):
            raise unsupported(self.source[start:end].decode(errors="replace"))

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")
