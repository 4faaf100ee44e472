"""The SQL that is a read in PostgreSQL, MySQL and SQLite alike."""

import re

from bot.policy.commands.verdict import Refusal

# No comments, escaped quotes, dollar quotes or brackets: the dialects disagree on where those end.
TOKEN = re.compile(
    r"""'(?:[^'\\]|\\[_%.dsw])*+'|"[\w -]*"|`[\w-]*`|@@[\w.]+|\d+(?:\.\d+)?(?![\w.])|[a-z_]\w*"""
    r"|::|-(?!-)|/(?!\*)|[(),;.*+=<>!%|~@]|\s+",
    re.ASCII,
)
EFFECTS = re.compile(
    r"into|insert|update|delete|merge|create|drop|alter|truncate|grant|call|execute|do|copy|set|for|lock"
    r"|procedure|analy[sz]e|next|nextval|setseed|declare|refresh"
)
CLIENT_COMMAND = re.compile(
    r"[\r\n]\s*(system|delimiter|source|tee|pager|edit|connect)\b"
)  # mysql's, at a line's start
BEFORE_A_BRACKET = re.compile(
    r"select|from|where|and|or|not|in|exists|as|on|using|join|by|over|filter|any|all|having|when|then|else|union|distinct"
    r"|count|sum|min|max|avg|round|abs|ceil|floor|coalesce|nullif|ifnull|greatest|least|cast|extract|numeric|decimal"
    r"|lower|upper|length|left|right|substr|substring|trim|concat|string_agg|array_agg|group_concat|row_number|rank"
    r"|now|age|date|datetime|strftime|date_trunc|date_format|to_char|version|database|user|current_database"
    r"|current_setting|pg_size_pretty|pg_(?:database|relation|total_relation|table|indexes)_size|pg_is_in_recovery"
    r"|pg_postmaster_start_time|pg_blocking_pids|pg_current_wal_lsn|pg_wal_lsn_diff|pg_last_xact_replay_timestamp"
    r"|pg_last_wal_(?:receive|replay)_lsn|pg_get_(?:(?:index|view|constraint|function|trigger)def|userbyid|expr)"
    r"|pg_tablespace_size|pg_column_size|pg_backend_pid|pg_walfile_name|current_schema|format_type|to_regclass"
    r"|has_(?:table|database|schema)_privilege|inet_server_(?:addr|port)|if|replace|regexp_replace|split_part|format"
    r"|concat_ws|substring_index|char_length|octet_length|position|trunc|md5|date_part|to_timestamp|curdate"
    r"|from_unixtime|unix_timestamp|timestampdiff|datediff|date_sub|date_add|year|month|day|hour|lag|lead|dense_rank"
    r"|bool_and|bool_or|stddev|unnest|json_extract|jsonb?_agg|jsonb_pretty|row_to_json|array_length|array_to_string"
)
LISTINGS = {
    "psql": r"\\(?:d[abfgimnpstuvxS]{0,3}|dconfig|drds|dRp|dRs|l|list|z|conninfo)\+?(?: +[\w.*]+)?;?",
    "mysql": r"status;?",
    "sqlite": r"\.(?:tables|schema|indexes|databases|dbinfo)(?: +[\w%]+)?"
    r"|(?i:pragma +(?:integrity_check|quick_check|journal_mode|page_count|page_size|user_version|freelist_count"
    r"|(?:table_info|index_list|foreign_key_list)\(\w+\));?)",
}


def check_sql(text: str, dialect: str) -> None:
    if re.fullmatch(LISTINGS[dialect], text.strip()):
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
        if EFFECTS.fullmatch(name) and not (tokens[0] == "show" and name in ("create", "for", "procedure", "set")):
            raise _refusal(name)
        is_call = tokens[at + 1 : at + 2] == ["("] and re.match(r"""[\w"`']""", token)
        if is_call and (previous == "." or not BEFORE_A_BRACKET.fullmatch(token)):
            raise _refusal(f"{name}()")
        # PostgreSQL reads `value.function` as a call.
        is_catalog_table = tokens[max(at - 3, 0) : at - 1] in (["from", "pg_catalog"], ["join", "pg_catalog"])
        may_be_a_call = tokens[at - 2] == ")" or re.match("pg_(?!stat_statements$)|lo_|dblink|ts_", name)
        if previous == "." and may_be_a_call and not is_catalog_table:
            raise _refusal(name)


def _refusal(text: str) -> Refusal:
    hint = "Use SHOW, a listing such as \\dt or .tables, or a plain SELECT with common functions and no comments."
    return Refusal("policy.sql", hint, text=text[:60])
