"""Cutting an allow-listed line into its commands, so that each gets only the access that it needs itself."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bot.policy.commands.syntax import parse

if TYPE_CHECKING:
    from tree_sitter import Node

_JOINED = ("program", "list", "pipeline")


def split_pieces(line: str) -> Iterator[tuple[str, bool]]:
    """The whole line in order: its commands (True), and the `|`, `&&`, `||` and `;` between them (False)."""
    source, done = line.encode(), 0
    for start, end in _spans(parse(line)):
        yield source[done:start].decode(), False
        yield source[start:end].decode(), True
        done = end
    yield source[done:].decode(), False


def _spans(node: "Node") -> Iterator[tuple[int, int]]:
    body = node.child_by_field_name("body") if node.type == "redirected_statement" else None
    if body and body.type in _JOINED:
        # The grammar hangs the last command's redirects on the whole list.
        *spans, (start, _) = _spans(body)
        yield from (*spans, (start, node.end_byte))
    elif node.type in (*_JOINED, "subshell", "negated_command"):
        for child in node.named_children:
            yield from _spans(child)
    elif node.type != "comment":
        yield node.start_byte, node.end_byte
