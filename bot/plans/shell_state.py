"""Where a plan reads like one shell session. In fact each command gets a shell of its own, and no input."""

import re
from collections.abc import Iterator

from bot.domain.package_data import data_table
from bot.policy.commands.loose import SHELLS, base_name, descendants, outline, parse_lines

_PATTERNS = data_table("plans/shell_state.toml")
_ROOT = re.compile(r' "?\$\{?(\w+)\}?"?/')  # a path that starts at "/" if this variable is empty
_MATCHED = 1000  # characters of one statement


def _is(kind: str, text: str) -> bool:
    return bool(re.match(_PATTERNS[kind], text[:_MATCHED], re.VERBOSE))


def _line(words: list[str]) -> str:
    return " ".join(re.sub(r"\s", "_", word) for word in words)[:_MATCHED]


def _is_interactive(words: list[str]) -> bool:
    return _is("interactive", _line([base_name(words[0]), *words[1:]]))


class Session:
    """What one shell would remember. Give it a plan's commands in order; it yields a finding's key and detail."""

    def __init__(self) -> None:
        self._names: set[str] = set()  # of variables, and of functions and aliases with "()"
        self._settings: dict[str, dict[str, str]] = {}  # by host and pattern, the statement that made it

    def read(self, command: str, host: str, *, is_step: bool, is_last: bool) -> Iterator[tuple[str, str]]:
        found, statements = outline(command), _statements(command)
        lines = [*map(_line, found.commands), *(f"> {path}" for path in (*found.targets, *found.sources))]
        defined, used = _names(command, found.commands)
        settings = self._settings.setdefault(host, {})
        if not any(_is("sources", line) for line in lines):
            roots = {name for line in lines if _is("destroys", line) for name in _ROOT.findall(line)}
            for name in (each for each in used if not _is("ambient", each[1:])):
                if name in self._names or ("sources" in settings and name[0] == "$"):
                    yield "needs_state", name
                elif name[1:] in roots:
                    yield "never_set", name
        yield from self.needed(lines, host, command)
        if any(map(_is_interactive, found.commands)):
            unfed = (text for text, has_input in statements if not has_input)
            yield from (
                ("interactive", text) for text in unfed if any(map(_is_interactive, outline(text).commands[:1]))
            )
        state = [text for text, _ in statements if _is("state", text)]
        work = [text for text, _ in statements if not (_is("state", text) or _is("filler", text))]
        only_state = not (work or any(_is("works_inside", text) for text in state))
        if is_step and state and (only_state or (not is_last and _is("for_later", statements[-1][0]))):
            yield "lost_state", state[-1]
        self._names |= defined
        for text in state:
            settings |= {setting: text for setting in _PATTERNS["needs"] if re.search(setting, text, re.VERBOSE)}
            settings |= {"sources": text} if _is("sources", text) else {}

    def needed(self, lines: list[str], host: str, command: str = "") -> Iterator[tuple[str, str]]:
        for setting, needs in _PATTERNS["needs"].items():
            made = self._settings.get(host, {}).get(setting)
            if made and not _is("returns", made) and not re.search(setting, command, re.VERBOSE):
                named = made.split()[-1].strip("'\"./")  # after `cd app`, `app/out` doesn't rely on it
                if any(re.match(needs, line, re.VERBOSE) and named not in re.split("[ /]", line) for line in lines):
                    yield "needs_state", made


def _statements(command: str) -> list[tuple[str, bool]]:
    """Those that run in the command's own shell, and whether each is given input."""
    found, pending = [], [(parse_lines(command), False)]
    while pending:
        node, has_input = pending.pop()
        has_input |= any(each.text.startswith(b"<") for each in node.children_by_field_name("redirect") if each.text)
        if node.type in ("program", "list", "compound_statement", "redirected_statement"):
            pending += [(child, has_input) for child in reversed(node.named_children)]
        elif node.text and not node.type.endswith(("comment", "_redirect")):
            found.append((node.text.decode(errors="replace"), has_input or node.type != "command"))
    return found


def _names(command: str, commands: list[list[str]]) -> tuple[set[str], list[str]]:
    """What the command defines, and what it uses without defining it first: "$variable" or "function()"."""
    lines = [_line(words) for words in commands]
    defined = {f"${word}": 0 for line in lines if _is("defines", line) for word in re.findall(r"\w+", line)}
    defined |= {f"{name}()": 0 for line in lines for name in re.findall(r"^alias ([\w.-]+)=", line)}
    inner = [words[-1] for words in commands if base_name(words[0]) in SHELLS and {"-c", "-lc", "-ec"} & {*words}]
    used = [(f"{words[0]}()", 0) for words in commands]
    for node in descendants(parse_lines("\n".join([command, *inner]))):
        name = node.child_by_field_name("name") or node.child_by_field_name("variable") or node
        if node.type in ("variable_assignment", "for_statement", "function_definition") and name.text:
            spelt = ("{}()" if node.type == "function_definition" else "${}").format(name.text.decode(errors="replace"))
            # `A=$A/b` reads A before it sets it.
            defined.setdefault(spelt, node.end_byte if node.type == "variable_assignment" else 0)
        elif node.type.endswith(("expansion", "subscript", "binary_expression")):
            variables = (each for each in node.children if each.type == "variable_name")
            used += [(f"${each.text.decode(errors='replace')}", each.start_byte) for each in variables if each.text]
    return set(defined), [name for name, at in used if defined.get(name, at + 1) > at]
