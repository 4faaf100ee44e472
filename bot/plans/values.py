"""Putting parameters, host variables and saved outputs in their places. A value is data, never code."""

import re
import shlex
from collections.abc import Callable, Mapping

from bot.domain.problem import Problem
from bot.policy.commands.second_reading import read_again
from bot.policy.secrets import secret_names
from bot.policy.shell_quoting import with_variables

PLACEHOLDER = re.compile(r"\{\{ *((?:param|host|output) *:[^{}\n]{0,100})\}\}", re.IGNORECASE)
# One word for any shell, inside quotes or not, and no option.
_PLAIN = re.compile(r"(?!.*\.\.)[A-Za-z0-9_./][A-Za-z0-9_./:@+-]{0,199}")
_JOINS_SYNTAX = re.compile(r"[$\\{][^\s/]*\Z")  # as in `$a{{…}}`
_SHORTEST_HIDDEN = 6


def used(*texts: str) -> list[str]:
    """The placeholders in these texts, each as `kind:name`."""
    return list(dict.fromkeys(_key(written) for text in texts for written in PLACEHOLDER.findall(text)))


def in_text(text: str, values: Mapping[str, str], rest: Callable[[str], str] = str) -> str:
    """For paths and file content. `rest` fills in the text between them, and never sees a value."""
    parts = PLACEHOLDER.split(text)
    return "".join(
        values.get(_key(part), f"{{{{{part}}}}}") if place % 2 else rest(part) for place, part in enumerate(parts)
    )


def spelt_out(command: str, values: Mapping[str, str]) -> str:
    """With each value written in where that can't change how a shell reads the line, so that guards can judge it."""

    def spelt(found: re.Match[str]) -> str:
        value, before = values.get(_key(found[1]), ""), command[max(0, found.start() - 300) : found.start()]
        joins = _JOINS_SYNTAX.search(PLACEHOLDER.sub("", before)) or command[found.end() :][:1] in ("<", ">", "=")
        return value if _PLAIN.fullmatch(value) and not joins else found[0]

    if "{{" not in command or "<<" in command:  # a value could be the word that ends a here-document
        return command
    result = PLACEHOLDER.sub(spelt, command)
    return result if secret_names(result) == secret_names(command) else command


def in_command(command: str, values: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The command for a shell, and the variables that hold what can't be spelt out."""
    command = spelt_out(command, values)
    names = {key: f"PLANBOT_VALUE_{number}" for number, key in enumerate(used(command), 1)}
    if not names or not names.keys() <= values.keys():
        return command, {}
    variables = {written: names[_key(written)] for written in PLACEHOLDER.findall(command)}
    return with_variables(command, PLACEHOLDER, variables), {name: values[key] for key, name in names.items()}


def in_script(command: str, values: Mapping[str, str]) -> str:
    """The same as one text, for a script that is stored on a host."""
    command, variables = in_command(command, values)
    # The empty quotes keep a value from being taken for a secret's placeholder.
    settings = (f"{name}={shlex.quote(value)}; ".replace("{", "{''") for name, value in variables.items())
    return "".join(settings) + command


def require_words(command: str, values: Mapping[str, str]) -> None:
    """No quoting protects a value that a shell reads a second time, so there it must be a plain word."""
    keys = [key for key in used(command) if key in values and not _PLAIN.fullmatch(values[key])]
    markers = {key: f"planbotvalue{number}x" for number, key in enumerate(keys)}
    code = read_again(PLACEHOLDER.sub(lambda found: markers.get(_key(found[1]), "value"), command)) if keys else ""
    if key := next((key for key in keys if markers[key] in code), ""):
        raise Problem("rollouts.read_again", name=key.partition(":")[2])


def hidden(text: str, values: Mapping[str, str]) -> str:
    """With each value's lines as its placeholder. A short line would match all over, and is no secret."""
    for key, value in values.items():
        for line in (each.strip() for each in value.splitlines()):
            text = text.replace(line, f"{{{{{key}}}}}") if len(line) >= _SHORTEST_HIDDEN else text
    return text


def with_any_values(command: str) -> str:
    """The command as a shell will read it, whatever its values turn out to be."""
    return in_command(command, dict.fromkeys(used(command), ""))[0]


def _key(written: str) -> str:
    kind, _, name = written.partition(":")
    return f"{kind.strip().lower()}:{name.strip()}"
