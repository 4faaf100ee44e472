"""The SQL that is a read in PostgreSQL, MySQL and SQLite alike."""

import re
from functools import cache

from bot.domain.package_data import data_patterns, data_table
from bot.policy.commands.verdict import Refusal

# No comments, escaped quotes, dollar quotes or brackets: the dialects disagree on where those end.
TOKEN = re.compile(
    r"""'(?:[^'\\]|\\[_%.dsw])*+'|"[\w -]*"|`[\w-]*`|@@[\w.]+|\d+(?:\.\d+)?(?![\w.])|[a-z_]\w*"""
    r"|::|-(?!-)|/(?!\*)|[(),;.*+=<>!%|~@]|\s+",
    re.ASCII,
)
# One of the mysql client's own, at a line's start.
CLIENT_COMMAND = re.compile(r"[\r\n]\s*(system|delimiter|source|tee|pager|edit|connect)\b")


def check_sql(text: str, dialect: str) -> None:
    if re.fullmatch(data_patterns("policy/commands/checks.toml")["listings"][dialect], text.strip()):
        return
    source = text.strip().removesuffix("\\G" if dialect == "mysql" else "").lower()
    tokens = TOKEN.findall(source)
    if "".join(tokens) != source:
        raise _refusal(text)
    if dialect == "mysql" and (found := CLIENT_COMMAND.search(source)):
        raise _refusal(found[1])
    statement: list[str] = []
    for token in [*filter(str.strip, tokens), ";"]:
        if token != ";":
            statement.append(token)
        elif statement:
            _check_statement(statement)
            statement = []


def _check_statement(tokens: list[str]) -> None:
    if tokens[0] == "use" and len(tokens) == 2:
        return
    if "@" in tokens and tokens[0] != "show":  # elsewhere it is a variable or an operator
        raise _refusal("@")
    if tokens[0] not in ("select", "with", "show", "explain", "describe", "desc"):
        raise _refusal(tokens[0])
    for at, token in enumerate(tokens):
        name, previous = token.strip('"`'), tokens[at - 1] if at else ""
        if name in _words("effects") and not (tokens[0] == "show" and name in ("create", "for", "procedure", "set")):
            raise _refusal(name)
        is_call = tokens[at + 1 : at + 2] == ["("] and re.match(r"""[\w"`']""", token)
        if is_call and (previous == "." or token not in _words("before_a_bracket")):
            raise _refusal(f"{name}()")
        # PostgreSQL reads `value.function` as a call.
        is_catalog_table = tokens[max(at - 3, 0) : at - 1] in (["from", "pg_catalog"], ["join", "pg_catalog"])
        may_be_a_call = tokens[at - 2] == ")" or re.match("pg_(?!stat_statements$)|lo_|dblink|ts_", name)
        if previous == "." and may_be_a_call and not is_catalog_table:
            raise _refusal(name)


@cache
def _words(kind: str) -> frozenset[str]:
    return frozenset(data_table("policy/commands/data/sql.toml")[kind].split())


def _refusal(text: str) -> Refusal:
    hint = "Use SHOW, a listing such as \\dt or .tables, or a plain SELECT with common functions and no comments."
    return Refusal("policy.sql", hint, text=text[:60])
