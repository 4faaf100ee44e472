"""Checks that a rule names with `check`, for arguments that are small languages, such as sed's, awk's and find's."""

import re
from collections.abc import Sequence

from bot.domain.package_data import data_patterns
from bot.policy.commands.options import Options, unapproved_host
from bot.policy.commands.sql import check_sql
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

FIND = data_patterns("policy/commands/checks.toml")["find"]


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
        elif re.fullmatch(FIND["tests"], text) and rest:
            require_literal(rest.pop(0))
        elif not re.fullmatch(FIND["switches"], text):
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


URL = re.compile(r"(?:https?://)?(?:([a-z0-9.-]+)|\[([0-9a-f:]+)\])(?::\d+)?(/[^\s\\]*)?", re.IGNORECASE | re.ASCII)


def check_options(check: str, options: Options) -> None:
    if check == "sed":
        scripts = options.values("-e", "--expression")
        if scripts and options.late_flags:
            raise wrong_arguments(options.program, "Put every -e before the files.")
        for script in scripts or [_first(options)]:
            check_sed(script)
    elif check == "awk":
        check_awk(_first(options))
        for file in options.positionals[1:]:
            # gawk opens /inet/… as a socket.
            if file.text.startswith("/inet") or (file.known and "/inet".startswith(file.known)):
                raise wrong_arguments(options.program, "Name plain files.")
    elif check == "curl":
        for url in options.positionals:
            _check_url(url, options)
    elif check == "sqlite":
        for statement in options.positionals[1:]:
            check_sql(require_literal(statement), check)
    elif check in ("psql", "mysql"):
        for text in options.values("-c", "--command") if check == "psql" else options.values("-e", "--execute"):
            check_sql(text, check)


def check_builtin(check: str, words: list[Word]) -> None:
    """`printf -v`, `printf %n` and `test -v` assign or evaluate a variable, and a subscript can run a command."""
    if check == "printf":
        template = require_literal(words[0]) if words else ""
        if template.startswith("-") or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", template):
            raise wrong_arguments("printf", "Give a plain format, without -v or %n.")
        return
    for at, word in enumerate(words):
        follows_a_file_test = at == 1 and re.fullmatch("-[defLnrswxz]", words[0].text)
        if word.several or not follows_a_file_test:
            require_literal(word)
        if word.text in ("-v", "-R"):
            raise wrong_arguments("test", "Test files and strings only.")


def wrong_arguments(program: str, hint: str) -> Refusal:
    return Refusal("policy.arguments", hint, program=program)


def _first(options: Options) -> str:
    return require_literal(options.positionals[0]) if options.positionals else ""


def _check_url(url: Word, options: Options) -> None:
    found = URL.fullmatch(url.text if url.known is None else url.known)
    # An unquoted `?` makes a glob, which is harmless once the host is behind it.
    if not found or (found[1] or found[2]).lower() not in options.hosts or not (url.literal or found[3]):
        raise unapproved_host(url.text, options.hosts)
