"""The parts of a command that a shell reads as code after it has expanded them."""

import re

from bot.policy.commands.loose import SHELLS, base_name, outline

_TAKE_CODE = {"eval", "let", "trap", "watch"}
_TAKE_A_SCRIPT = {*SHELLS, "su", "runuser", "flock"}
# Bash evaluates these, and `a[$(command)]` is a valid expression.
_ARITHMETIC = re.compile(
    r"\[\[[^\n]{0,500}?\s-(?:eq|ne|lt|le|gt|ge|v)\s[^\n]{0,500}?\]\]|\$\[[^\]\n]{0,500}"
    r"|\$\{[#!]?\w+(?:\[[^\]\n]{0,500}|:(?![-=?+])[^}\n]{0,500})"
)


def read_again(command: str) -> str:
    found, parts = outline(command), _ARITHMETIC.findall(command)
    for words in found.commands:
        # It may come behind any program, as in `docker exec web sh -c …`.
        names = [base_name(word) for word in words]
        if names[0] in _TAKE_CODE or "ssh" in names:
            parts += words[1:] + found.input_texts * ("ssh" in names)
        elif (start := next((at for at, name in enumerate(names) if name in _TAKE_A_SCRIPT), None)) is not None:
            script = _script(words[start + 1 :])
            parts.append(command if script is None else script)
    return "\n".join(parts)


def _script(arguments: list[str]) -> str | None:
    """What a shell is given to run: "" for a file, and None if it reads its input."""
    operands = [
        at
        for at, word in enumerate(arguments)
        if word[:1] not in "-+" and not (at and re.fullmatch("[-+][a-z]*[oO]", arguments[at - 1]))
    ]
    for at, word in enumerate(arguments):
        if word.startswith("--command="):
            return word
        if re.fullmatch("-[a-z]*c[a-z]*|--command", word):
            return next((arguments[each] for each in operands if each > at), "")
    return "" if operands and "-s" not in arguments else None
