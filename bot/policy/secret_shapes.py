"""Finding secrets that nobody told us about: by their shape, or by the name in front of them.

Every pattern starts at a boundary and repeats possessively or within a bound, which keeps the search linear.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate

Span = tuple[int, int]

_TOKENS = (
    r"sk-(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,}+",
    r"[sr]k_(?:live|test)_\w{16,}+",
    r"(?:whsec|gsk|hf|npm|dop_v1|shpat)_[A-Za-z0-9]{30,}+",
    r"(?:xox[a-z]|xapp)-\d[\w-]{8,}+",
    r"gh[pousr]_[A-Za-z0-9]{30,}+",
    r"(?:github_pat_|glpat-|pypi-AgE|hvs\.|AGE-SECRET-KEY-|ya29\.|GOCSPX-)[\w-]{20,}+",
    r"xai-[A-Za-z0-9]{40,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{35}",
    r"SG\.[\w-]{20,}+\.[\w-]{20,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
)
_QUOTED = r"""(?:"((?:[^"\\\r\n]|\\.)*+)"|'((?:[^'\\\r\n]|\\.|'')*+)')"""
_ARGUMENT = rf"""(?:{_QUOTED}|([^\s"';|&]++))"""
_LINE_END = r"[ \t]*+(?:#[^\n]{0,200}+)?(?:\r?\n|\Z)"
# What a command puts before a file's line: a number, grep's path, git blame's commit, a container's name.
_MARGIN = (
    r"\^?[0-9a-f]{7,40} [^)]{0,200}\d\) | *+\d++[\t :-]|(?:[^\s:\[]++:){1,2}?(?:\d++:)++|[^\s:\[]{1,255}?-\d++-"
    r"|[^:\[]++:\d++:|[^\s:\[]++:(?! \S)|[^\s:\[]{1,255}-(?=\s)|[\w.-]++ ++\| "
)
_PG_HOST = r"""(?:(?<!\S)|(["']))(?=[^\s"':]{0,300}+:\S)(?![^\s"']{0,300}?\baws:[a-z])[^\s"']{0,300}?[\w*]:"""
_PG_PORT = r"(?!(?:(?<=\d:)|(?<=pass:))\*(?::[^\s:\\]++){4})(?:5432|\*)"  # not a `*` host behind grep's margin
_NOT_IPV6_OR_LOG = r"(?!(?:[\da-f]{0,4}:)++[\da-f]{0,4}(?![^\s/\]%,])|(?:DEBUG|INFO|WARNING|ERROR):)"
_PG_LOGIN = rf"{_NOT_IPV6_OR_LOG}[\w.*-]++:(?![\d-])[\w.@*-]++"
_URL_PORT = r"(?:\d+|port|\$\w+)(?:[/)\]]|[?#;,][^\s@]{0,99}[=:])"
_URL_PASSWORD = r"""((?:[^\s"'@]|'\w){0,256}+(?:@(?:(?!://|\?\w{1,20}=|/@)[^\s"']){0,128})?)@(?!sha256:)"""
_KEY_START = r"b3BlbnNzaC1rZXkt|QyNTUxOQAAAC|NhAAAAAwEAAQ|MII[\w+/]{3}IBA(?:AK|DAN)|MC4CAQAw|MHcCAQEE"  # no BEGIN line
_PASSWORD_WORDS = r"heslo|has[lł]o|(?:pass|kenn)wort|contrase(?:ñ|n\u0303?)a|senha|(?:de|\b|_)passe|mdp|parol|пароль"
_SECRET_WORDS = r"tajemstv[ií]\u0301?|tajomstvo|geheimnis|secreto|(?<!n)clave|segredo|sekret|секрет|тайна|таємниця"
# Each is tried only on text that holds one of its words. The last group that matched is the secret.
_SHAPES = (
    ("", rf"(?<![\w-])({'|'.join(_TOKENS)})"),
    (":", r"(?<!\d)(\d{6,12}:(?:AA[\w-]{30,}+|[\w-]{35}(?![\w-])))"),
    ("hooks", r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,}+)"),
    ("@", rf"""://(?!git@)[^\s:/?#\["']{{0,128}}+:(?!{_URL_PORT}){_URL_PASSWORD}"""),
    ("@", rf"(?:postgres|sql|maria|mongo|redis|amqp)[\w+]{{0,20}}://[\w.-]*+:(?=\d+/[^\s@=]{{1,99}}@){_URL_PASSWORD}"),
    ("@tcp @unix", r"""(?<![\w./-])(?!\d)\w[\w-]*+:(?!//|\d+:\S{0,64}:|\w+=\w+:)([^\s"']{1,256})@(?:tcp\d?|unix)\("""),
    ("sha} md5}", r"\{S?(?:SHA|MD5)\}([A-Za-z0-9+/]{20,}+=*+)"),
    ("", rf"((?:{_KEY_START})[\w+/=]{{20,}}+(?:\r?\n[A-Za-z0-9+/=]{{16,}}+(?!\S))*+)"),
    ("$", r"(\$(?:1|2[abxy]|5|6|7|g?y|apr1|argon2i?d?)\$(?=[\w./=,+$]{0,80}[A-Za-z0-9./]{12})[\w./=,+$]{20,}+)"),
    ("authorization", r"""(?i)authorization["']?[ \t]?[:=][ \t]?["']?(?:bearer|basic|token|bot) ([^\s"',]{4,}+)"""),
    ("authorization", r"""(?i)authorization["']?: ["']?((?=[\w.+/=-]{0,40}\d)[\w.+/=-]{16,}+)(?! \w)"""),
    ("bearer", r"\bBearer ((?=[\w.+/=~-]{0,40}\d)[\w.+/=~-]{16,}+)"),
    ("cookie:", r"""(?i)\bcookie: [\w.-]{1,64}=([^\s;"']{12,}+)"""),
    ("auth key-data", r"""(?:"auth"|\b_auth|client-key-data) ?[:=] ?"?([A-Za-z0-9+/]{12,}+=*+)"""),
    ("requirepass masterauth auth_pass", rf"\b(?:requirepass|masterauth|auth_pass)[ \t]++{_ARGUMENT}(?={_LINE_END})"),
    ("requirepass masterauth", r"""(?m)^(?:\d+\) )?"?(?:requirepass|masterauth)"?\n(?:\d+\) )?"?([^\s"]++)"?$"""),
    ("user ", r"(?m)^user \S{1,128} on (?:[a-z-]{1,20} )?>(\S++)"),
    ("auth -password", r"(?m)^[ \t]*+(?:stats auth [^\s:]{1,128}:|user \S{1,128} insecure-password )(\S++)"),
    ("community", r"(?m)^r[ow]community6?[ \t]++(\S++)"),
    ("]:", r"(?m)^\[[\w.-]{1,255}\]:\d{1,5}[ \t]++[^\s:]{1,128}:(\S++)"),
    ("://", r"https?://((?=[\w-]{0,40}\d)[\w-]{16,}+)@"),
    ("_key=", r"\b(?!\w{0,40}(?:PUBLI|SITE_|GPG_))[A-Z][A-Z0-9_]{0,40}_KEY=[\"']?((?=[\w+/=-]{0,40}\d)[\w+/=-]{16,}+)"),
    ("login", r"\b(?:machine \S{1,255}|default)\s{1,20}login \S{1,128}\s{1,20}password (\S++)"),
    ("login", r"\bmachine \S{1,255}\s{1,20}password (\S++)\s{1,20}login "),
    ("password", r"(?m)^[ \t]*+password[ \t]++(?![a-z]+(?:ed|ing|ion|ent|ect|match|policy)\b|\w+\.\s)(\S{6,}+)\r?$"),
    ("identified password", rf"(?i)\b(?:identified (?:with \w+ )?by|(?:with|encrypted|login) password) {_QUOTED}"),
    (":5432: :*:", rf"""{_PG_HOST}{_PG_PORT}:{_PG_LOGIN}:((?(1)[^\s"']++|\S++(?: \S++)*+))"""),
    (":", rf"(?m){_PG_HOST}\d{{4,5}}:(?=[a-z_*]){_PG_LOGIN}:((?:\\.|[^\s:\\]){{4,}}+)\r?$"),  # .pgpass, another port
    ("mysql mariadb", rf"(?<!lib/)(?<!etc/)\b(?:mysql|mariadb)[\w-]{{0,10}} (?:[^\n|;&]{{0,200}}? )?-p{_ARGUMENT}"),
    ("sshpass redis-cli", rf"\b(?:sshpass -p ?|redis-cli (?:[^\n|;&]{{0,200}}? )?-a ){_ARGUMENT}"),
    ("curl", r"""\bcurl (?:[^\n|;&]{0,200}? )?(?:-u|--user) ["']?[^\s:]{1,128}:([^\s"']++)"""),
)
# Ways to give a value a name. The first group is the name.
_NAMED = (
    ("define", rf"""\bdefine\( ?["'](\w{{1,80}})["'], *+{_QUOTED}"""),
    ("</", r"<([\w.-]{1,80})>([^<\r\n]++)</"),
    ("value=", rf"""\b(?:name|key)="([\w.-]{{1,80}})" value={_QUOTED}"""),
    ("value:", rf"\bname: ([\w.-]{{1,80}})\r?\n[ \t]*+value: (?:{_QUOTED}|(\S++))"),
    ('"value"', rf""""(?:name|key)": ?"([\w.-]{{1,80}})",\s{{0,80}}+"value": ?{_QUOTED}"""),
    ("env[", rf"\benv\[(\w{{1,80}})\] ?= ?{_ARGUMENT}"),
    (
        "",  # `rootpw VALUE`, `SetEnv DB_PASSWORD VALUE`: a name and one value on a line
        r"(?m)^[ \t]{0,40}+(?:(?i:ENV|SetEnv|\w{1,10}_param|proxy_set_header)[ \t]++)?([\w-]{1,80}+)"
        rf"[ \t]++(?:{_QUOTED}|((?=[^\s;]{{0,40}}\d)(?=[^\s;]{{0,40}}[A-Za-z])[^\s\"';=:(]{{6,}}+));?(?={_LINE_END})",
    ),
    ("--", rf"(?<![\w-])--([\w-]{{1,80}}) (?!-)(?:{_QUOTED}|((?![a-z]{{1,9}} [a-z]|[A-Z_]+\b)[^\s\"';|&`]++))"),
)
_SIGN = r"[ \t\xa0\u202f]{0,40}+(?:=>|:=|=(?![=~])|:(?![:/]))[ \t]{0,40}+"
_ASSIGNMENT = rf"""(?<![\w.-])([\w\u0301\u0303.-]{{3,80}}+)(?:\\?["']\]?)?({_SIGN})"""
_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|(?:^|_)(?:pass|pwd|pw|psk|salt|credentials?)|(?:auth|db|bind|root)(?:pw|pass)"
    r"|(?:api|secret|private|access|auth|app|master|signing|encryption|license|preshared|account|nonce|logged_in)_?key"
    rf"|(?:{_PASSWORD_WORDS}|{_SECRET_WORDS})(?:_?(?:db|bd|бд|mysql|smtp|api|banco|datab\w+|secreta))?)"
    r"(?:_?(?:base|hash|salt|value|prod|production|staging|dev|test|live|old|new|root|admin|b64|base64|\d+))*$"
)
_NOT_A_SECRET_NAME = (
    r"(?:^|_)(?:max|min|num|next|page|eos|bos|pad|unk|proxy|fastcgi|uwsgi|scgi|grpc|memcached|nopasswd)_(?:token|pass)$"
    r"|(?:^|_)existing_secret$"
)
# What programs print that only looks like a setting: test results, passwd's messages, nsswitch.conf, package lists.
_NOT_A_SETTING = (
    r"PASS: (?i:test)|passwd:(?:amd64|arm64|[ \t]++(?:compat|password (?:updated|unchanged|changed|expiry)))\b"
    r"""|[\w-]*token": "[~^]?\d+\.\d+\.\d+"|credentials: ["']same-origin|passwd:\d+:[\w-]+:x:|(?:[\w.-]*-)?PWD=/"""
)
# A stand-in for a value: a variable, a template, a path, a blank to fill in.
_REFERENCE = (
    r"\$[{(]|\$[A-Z_][A-Z0-9_]*+$|\$[a-z_]++$|\$\d$|\{\{|\{%|<%|\{[\w.]*+\}(?!\w)|%\(|%s\b|%\w++%$|<[\w -]++>$|`"
    r"|(?:~|\.\.?)/|/(?:[a-z_.][a-z0-9_.-]*+(?:/|$)|Users/)|[A-Z]:\\|[*.•…]++$|\W$|$"
    r"|[\w./-]{1,200}\.(?:pem|key|crt|p12|json)$"
)
_KEYWORD = r"(?i)(?:true|false|yes|no|on|off|none|null|nil|undefined|required|optional|str|string|bytes|int|bool|any)\b"
_EXPRESSION = r"[(\[{!&*]|[$@]?[A-Za-z_][A-Za-z_.:>-]*+(?:\d\d\w*+)?[(\[]|[A-Za-z_]++(?:\.[A-Za-z_]++)++\W*+$|\$\w++\W"
_PROSE = (
    r"(?i)(?<!\S)(?:a|an|the|is|are|was|be|to|of|for|in|if|or|and|not|it|this|that|your|must|with|from|await|new|"
    r"files|compat|has|no|[-+*/%|=?]+)(?!\S)"
)
_KEY_LINE = r"""(?:\\n|(?<![A-Za-z0-9+/\\]))([A-Za-z0-9+/]++=*+)(?=\\[rn]|[ "']*+(?:[\r\n\t$^|]|\Z)| [\w+/]{20})"""
_LINE_START = r"(?:^|\n|\d[:\t|-])[-+># \t]*+(?:export )?\Z"

_compiled = cache(re.compile)


def find_secrets(text: str) -> Iterator[Span]:
    """A margin can't be told from a line's own start for sure, so the text is searched with and without them."""
    yield from _find(text)
    signs = "[-+ ]" if "@@ -" in text else "[-+]"  # a unified diff indents its unchanged lines
    margin = _compiled(f"^(?:{_MARGIN})?(?:[<>!] |{signs})?")
    lines = [margin.sub("", line, 1) for line in text.split("\n")]
    if len(bare := "\n".join(lines)) < len(text):
        ends, true_ends = (list(accumulate(len(line) + 1 for line in each)) for each in (lines, text.split("\n")))
        for span in _find(bare):
            for piece in _compiled(r"[^\n]+").finditer(bare, *span):
                row = bisect(ends, piece.start())
                yield piece.start() + true_ends[row] - ends[row], piece.end() + true_ends[row] - ends[row]


def _find(text: str) -> Iterator[Span]:
    lowered = text.lower()
    for table in (_SHAPES, _NAMED):
        for words, pattern in table:
            if words and not any(word in lowered for word in words.split()):
                continue
            for found in _compiled(pattern).finditer(text):
                group = found.lastindex or 0
                value = found[group].lstrip("/" if table is _SHAPES else "")  # in these places it is no path
                if (table is _SHAPES or _is_secret_name(found[1])) and not _matches(_REFERENCE, value):
                    yield found.span(group)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)
    yield from _assigned(text)


def _matches(pattern: str, text: str) -> bool:
    return _compiled(pattern).match(text) is not None


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    return bool(re.search(_SECRET_NAME, words)) and not re.search(_NOT_A_SECRET_NAME, words) and name != "NOPASSWD"


def _private_keys(text: str) -> Iterator[Span]:
    """The body of each key, even where an excerpt has lost the line before or after it."""
    marks = list(_compiled(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----").finditer(text))
    for before, after in zip([None, *marks], [*marks, None], strict=True):
        opened, closed = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if not (opened or closed):
            continue
        start, end = before.end() if before else 0, after.start() if after else len(text)
        previous = -100
        for found in _compiled(_KEY_LINE).finditer(text, start, end):
            is_last_line = closed and found.start() - previous < 40 and end - found.end() < 40
            if len(found[1]) >= 40 or is_last_line or (opened and closed and len(found[1]) >= 16):
                previous = found.end()
                yield found.span(1)


def _assigned(text: str) -> Iterator[Span]:
    position = 0
    while found := _compiled(_ASSIGNMENT).search(text, position):
        position = found.end()
        if not _is_secret_name(found[1]) or (text[found.start() - 1 : found.start()] in ("/", "{") and found[2] == ":"):
            continue  # `/etc/passwd:root` from grep, and `{{secret:NAME}}`
        if _compiled(_NOT_A_SETTING).match(text, found.start()):
            continue
        if quoted := _compiled(rf"""[bru]?{_QUOTED}|\\"([^"\\\r\n]*+)\\\"""").match(text, position):
            value, position = quoted[quoted.lastindex or 0], quoted.end()
            is_label = " " in value and _compiled(_PROSE).search(value) and not found[1].isupper()
            if not (_matches(_REFERENCE, value) or is_label):
                yield quoted.span(quoted.lastindex or 0)
        elif block := _compiled(r"[|>][+-]?\r?\n([ \t]++)(?!\d+\t)\S[^\n]*+(?:\n\1[^\n]*+)*+").match(text, position):
            if "-----BEGIN" not in block[0]:
                position = block.end()
                yield from (line.span() for line in _compiled(r"\S[^\r\n]*").finditer(text, block.end(1), position))
        else:
            position, is_secret = _bare_value(text, found)
            if is_secret:
                yield found.end(), position


def _bare_value(text: str, found: re.Match[str]) -> tuple[int, bool]:
    """Where an unquoted value ends, and whether it is a secret rather than code or prose."""
    name, sign, start = found[1], found[2], found.end()
    before = text[max(0, found.start() - 60) : found.start()]
    starts_line = _compiled(_LINE_START).search(before) is not None
    word = _compiled(r"[^\s\0]++" if starts_line else r"""[^\s\0&;,"'`]++""").match(text, start)
    if not word or before.endswith(("{{ ", "${")):
        return start, False
    value, end = word[0], word.end()
    if _matches(_REFERENCE, value) or _compiled(_KEYWORD + r"[,;:)\]}]*").fullmatch(value):
        return end, False
    if value.isdigit() and len(value) < 4:
        return end, False
    is_password = bool(re.search(f"pass|pw|{_PASSWORD_WORDS}", name.lower()))
    is_name = _matches(r"[^\W\d]++[,;:.)\]}]*+$", value)
    if sign == "=" and (name.isupper() or name.startswith("-") or before.endswith(("?", "&", ";"))):
        return end, not _matches(r"[A-Za-z_.]++(?:\(\)|[(\[][\"'])", value)
    if _matches(_EXPRESSION, value) and not _matches(r"[!&*]\S*?\d", value):
        return end, False
    if is_name and (not value[-1].isalpha() or text[end : end + 1] == "," or _names_a_variable(name, sign, value)):
        return end, False
    rest = _compiled(r"(?:[ \t]{1,4}[^\s#;]\S{0,60}+){0,12}").match(text, end)
    if rest and rest[0] and is_name and sign != "=":
        is_phrase = starts_line and is_password and not name.istitle() and not re.search(_PROSE, value + rest[0])
        return (rest.end(), True) if is_phrase else (end, False)
    if is_name and not starts_line and sign != "=":
        return end, is_password and len(value) >= 8 and not name.istitle()
    return end, is_password or name.isupper() or len(value) >= (12 if is_name else 6)


def _names_a_variable(name: str, sign: str, value: str) -> bool:
    """`self.token = token`, `password = new_password`, `token: Token`."""
    if name.isupper() or name.startswith(("self.", "this.")):
        return not name.isupper()
    if ":" in sign:
        return value in ("Token", "Secret", "SecretStr", "Password")
    return value.lower().split("_")[-1] == re.split(r"[_.]", name.lower())[-1] and value.count("_") < 2
