"""Checks that a rule names with `check`, for arguments that are small languages of their own."""

import re

from bot.policy.commands.options import Options, unapproved_host
from bot.policy.commands.scripts import check_awk, check_sed
from bot.policy.commands.sql import check_sql
from bot.policy.commands.verdict import Refusal
from bot.policy.commands.words import Word, require_literal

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
