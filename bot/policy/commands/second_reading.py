"""The parts of a command that a shell reads as code after it has expanded them."""

import re

from bot.policy.commands.loose import SHELLS, base_name, outline

_TAKE_CODE = {"eval", "let", "ssh", "trap", "watch"}
_TAKE_A_SCRIPT = {*SHELLS, "su", "runuser", "flock"}
# Bash evaluates these, and `a[$(command)]` is a valid expression.
_ARITHMETIC = re.compile(
    r"\[\[[^\n]{0,500}?\s-(?:eq|ne|lt|le|gt|ge|v)\s[^\n]{0,500}?\]\]|\$\[[^\]\n]{0,500}"
    r"|\$\{[#!]?\w+(?:\[[^\]\n]{0,500}|:(?![-=?+])[^}\n]{0,500})"
)


def read_again(command: str) -> str:
    found, parts = outline(command), _ARITHMETIC.findall(command)
    for words in found.commands:
        names = [base_name(word) for word in words]
        if names[0] in _TAKE_CODE:
            parts += words[1:]
        # The shell may come behind any program, as in `docker exec web sh -c …`.
        start = next((at for at, name in enumerate(names) if name in _TAKE_A_SCRIPT), len(words))
        scripts = [at for at in range(start + 2, len(words)) if re.fullmatch(r"-[a-z]*c|--command", words[at - 1])]
        parts += [words[at] for at in scripts[:1]]
        if names[0] == "ssh" or (start < len(words) and not scripts and all(w[:1] == "-" for w in words[start + 1 :])):
            parts += found.input_texts
    return "\n".join(parts)
