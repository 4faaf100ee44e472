"""Changing a few settings in the file's text, and leaving the rest as it was typed."""

import difflib
import io
import re
from pathlib import Path
from typing import Any

import yaml

from bot.config.load import KeyPath, read_values, spelled_as_known
from bot.domain.problem import Problem

# Settings to lay over the file's. A mapping is merged, a list is appended, and None removes the key.
Change = dict[str, Any]

_COMMENTED = re.compile(r"""( *+)(?:"[^"]*"|'[^']*'|[^"'#]|(?<=\S)#)*+(#.*)""")


def edited(text: str, change: Change, file: Path) -> str:
    """Raises ConfigError if the text or the change can't be read."""
    from ruamel.yaml.error import YAMLError

    wanted = _merged(read_values(text, file), read_values(yaml.safe_dump(change), file), change)
    plain = text.replace("\r\n", "\n")
    try:
        editor = _editor(plain)
        editor.dump(_apply(settings := editor.load(plain), change, ()), stream := io.StringIO())
    except YAMLError:
        raise Problem("setup.by_hand", path=str(file)) from None
    if settings is None:  # of a file with nothing but comments, ruamel keeps nothing
        result = f"{plain.rstrip()}\n{stream.getvalue().removeprefix('---').lstrip()}".lstrip()
    else:
        result = _with_comments(plain, stream.getvalue())
    if read_values(result, file) != wanted:  # as when an alias would carry the change to another key
        raise Problem("setup.by_hand", path=str(file))
    return result.replace("\n", "\r\n") if "\r\n" in text else result


def _merged(old: Any, new: Any, change: Any) -> Any:
    """`new` is the change as it reads, with its variables filled in."""
    if isinstance(change, dict):
        old = old or {}
        parts = {key: _merged(old.get(key), new[key], part) for key, part in change.items() if part is not None}
        return {key: value for key, value in old.items() if key not in change} | parts
    return [*_listed(old), *new] if isinstance(change, list) else new


def _apply(old: Any, change: Any, path: KeyPath) -> Any:
    from ruamel.yaml.comments import CommentedMap, CommentedSeq
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    if isinstance(change, dict):
        section = old if isinstance(old, dict) else CommentedMap()
        spellings = {spelled_as_known(key, path): key for key in section}
        for key, part in change.items():
            spelt = spellings.get(key, key)
            if part is None:
                section.pop(spelt, None)
            else:
                section[spelt] = _apply(section.get(spelt), part, (*path, key))
        return section
    if isinstance(change, list):
        if not isinstance(items := old, list):
            (items := CommentedSeq(_listed(old))).fa.set_flow_style()
        items.extend(_apply(None, item, path) for item in change)
        return items
    is_plain = re.fullmatch(r"[\w/][\w./-]*", change) and change.lower() != "null"
    return change if is_plain else DoubleQuotedScalarString(change)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _editor(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.resolver import VersionedResolver

    class AsTyped(VersionedResolver):
        """Else `True` would come back as `true`, and `+1` as `1`."""

        def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
            return super().resolve(kind, value, (False, False) if value else implicit)

    editor = YAML()
    editor.Resolver, editor.preserve_quotes, editor.width = AsTyped, True, 100_000
    editor.explicit_start = bool(re.search(r"^---\s", text, re.MULTILINE))
    bare = re.sub(r"(?m)(^| )#.*", "", text)
    nested, listed = re.search(r"(?m)^( +)\w", bare), re.search(r"(?m)^( *)\w.*:\s*\n\1( *)- ", bare)
    offset = len(listed[2]) if listed else 0
    editor.indent(mapping=len(nested[1]) if nested else 2, sequence=offset + 2, offset=offset)
    return editor


def _with_comments(old: str, new: str) -> str:
    """ruamel ties a comment to the key above it: it would go with that key, or end up above that key's new sibling."""
    before, after = old.splitlines(), new.splitlines()
    lines: list[str] = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        fresh, place = after[new_start:new_end], len(lines)
        if kind == "insert" and fresh[0].startswith(" "):
            while place and lines[place - 1][:1] in ("", "#"):
                place -= 1
        lines[place:place] = fresh
        if kind != "equal":
            lines += [line for line in before[start:end] if not line.strip()][:1]
            comments = filter(None, map(_COMMENTED.fullmatch, before[start:end]))
            lines += [found[1] + found[2] for found in comments if not any(found[2] in line for line in fresh)]
    return "\n".join(lines) + "\n"
