"""The subsets of sed, awk and find that can neither write nor start a program unseen."""

import re
from collections.abc import Sequence

from bot.policy.commands.verdict import Refusal
from bot.policy.commands.words import ANYTHING, Word, require_literal


def _sed_pattern(delimiter: str) -> str:
    # Seds disagree on a delimiter inside brackets, so none may stand there.
    return rf"(?:\\[^\n]|\[\^?+\]?+(?:\[:\w+:\]|[^\]\[\n{delimiter}])*+\]|[^\\\n\[{delimiter}])*+"


SED_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|[+~]\d+|/{_sed_pattern('/')}/I?)"
SED_SUBSTITUTION = "|".join(
    rf"[sy][{each}]{_sed_pattern(each)}[{each}](?:\\[^\n]|[^\\\n{each}])*+[{each}][gpiImM\d]*+" for each in "/|#,@!%"
)
SED_COMMAND = rf"(?:{SED_SUBSTITUTION}|[pdDPnNgGhHxlz=]|[qQ]\d*) *+(?=[;\n}}]|\Z)"
SED_SCRIPT = rf"(?:[\s;}}]|(?:{SED_ADDRESS}(?: *, *{SED_ADDRESS})?)? *+!? *+(?:\{{|{SED_COMMAND}))*+"

AWK_EFFECTS = re.compile(r"system|getline|extension|ARGV|SYMTAB|@|\\\n")
AWK_PLAIN_PRINT = re.compile(r"""(?:[^"/>|;}#]|"(?:[^"\\\n]|\\.)*")*+[;}]""")

FIND_SWITCHES = re.compile(
    r"[()!,]|-(?:[HLPEao]|and|or|not|print0?|ls|prune|quit|empty|true|false|depth|xdev|mount|daystart|follow|noleaf"
    r"|nouser|nogroup|readable|writable|executable|ignore_readdir_race)"
)
FIND_TESTS = re.compile(
    r"-(?:i?(?:name|path|wholename|regex|lname)|x?type|size|[acm](?:time|min)|[ac]?newer|newer[aBcm][aBcmt]|perm|user"
    r"|group|[ug]id|links|inum|samefile|fstype|m(?:ax|in)depth|printf|regextype|used)"
)


def check_sed(script: str) -> None:
    if not re.fullmatch(SED_SCRIPT, script):
        hint = "Use addresses with p, d, q, = or s/…/…/, and no w, e or r. To edit a file, put it in the plan."
        raise Refusal("policy.script", hint, program="sed")


def check_awk(script: str) -> None:
    # Telling a regex from a division takes a full parser, so each `print` is judged wherever it stands.
    tails = (script[found.end() :] for found in re.finditer("print", script))
    if AWK_EFFECTS.search(script) or any(re.search("[>|]", tail) and not AWK_PLAIN_PRINT.match(tail) for tail in tails):
        hint = "Leave out system, getline and @, and any > or | after print."
        raise Refusal("policy.script", hint, program="awk")


def commands_in_find(words: Sequence[Word]) -> list[list[Word]]:
    """Check find's expression, and return the commands of its -exec actions."""
    rest, commands, in_paths = list(words), [], True
    while rest:
        word = rest.pop(0)
        if in_paths and word.never_a_flag and word.text[:1] not in ("(", "!"):
            continue
        text = require_literal(word)
        in_paths &= text in ("-H", "-L", "-P", "-E")
        if text == "-exec":
            commands.append(_take_exec(rest))
        elif FIND_TESTS.fullmatch(text) and rest:
            require_literal(rest.pop(0))
        elif not FIND_SWITCHES.fullmatch(text):
            hint = "Use tests with -print, -printf or -ls, or -exec with a program such as grep, ls or stat."
            raise Refusal("policy.flag", hint, program="find", flag=text[:60])
    return commands


def _take_exec(rest: list[Word]) -> list[Word]:
    command: list[Word] = []
    while rest:
        text = require_literal(rest.pop(0))
        if text == ";" or (text == "+" and command[-1:] == [ANYTHING]):
            return command
        if text.startswith((";", "+")):
            break  # some finds end the action here
        command.append(ANYTHING if "{}" in text else Word(text))
    raise Refusal("policy.flag", "End -exec with {} + or {} \\;.", program="find", flag="-exec")
