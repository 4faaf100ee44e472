import base64
import subprocess
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.policy.secrets import Masker, fill_secrets, has_mask, secret_names, shell_with_secrets

KNOWN = "kn0wn/va_lue+*x"
masker = Masker([KNOWN, "ollama", "x"], b"key")
RANDOM = "Zq8vK2mW9xT4bN7cR1yH5jL3pD6fG0sA8eU2"
BODY = [RANDOM + RANDOM[:28], RANDOM[::-1] + RANDOM[:28], "c2hvcnQ="]
PEM = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *BODY, "-----END RSA PRIVATE KEY-----", ""])

SHAPES = ["sk-ant-" + RANDOM, "ghp_" + RANDOM, "xoxb-12-" + RANDOM, "123456789:AA" + RANDOM, "AKIA" + "A1B2" * 4]
SHAPES += [f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", f"$6$salt${RANDOM}", f"$y$j9T$salt${RANDOM}"]
PLACES = [
    "DB_PASSWORD=@",
    "export API_TOKEN='@'",
    "DB_PASSWORD_PROD=@\r\nPORT=1",
    "\ufeffSECRET_KEY=@",
    "password = @",
    "  password: @  # rotate",
    "    - MYSQL_ROOT_PASSWORD=@",
    "app.ini:12:db_pass = @",
    "12\tapi_key: @",
    '{"user": "a", "clientSecret": "@", "port": 1}',
    '{\\"password\\":\\"@\\"}',
    "define( 'DB_PASSWORD', '@' );",
    "'password' => '@',",
    "$cfg['password'] = '@';",
    "<password>@</password>",
    "- name: DB_PASSWORD\n  value: @",
    "password: |\n  @\nport: 1",
    "app --password=@ --port 1",
    "app --api-key @ --port 1",
    "mysql -u root -p@ shop",
    "curl -u me:@ localhost",
    "GET /a?token=@&page=2",
    "Server=db;Password=@;Port=1",
    "Authorization: Bearer @",
    "requirepass @",
    "CREATE USER a IDENTIFIED BY '@';",
    "PrivateKey = @",
    "PATH=/bin\0DB_PASSWORD=@\0HOME=/",
]
ORDINARY = [
    "token = get_token()",
    "self.password = password",
    "password = args.password",
    'token = os.environ["TOKEN"]',
    "connect(user=user, password=password)",
    "def login(password: str, token: str | None = None):",
    "if token == expected:",
    "credentials = '%s:%s' % pair",
    "PasswordAuthentication no",
    "max_tokens: 100",
    "password_file: /run/secrets/db",
    "private_key = /etc/ssl/key.pem",
    "PWD=/home/deploy",
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=${DB_PASSWORD:-}",
    'password: "{{ vault_password }}"',
    "password = {{secret:db_password}}",
    "mysql -p{{secret:db_password}} shop",
    "postgres://app:{{secret:db_password}}@db/shop",
    "Authorization: Bearer $TOKEN",
    "DB_PASSWORD=\nPORT=8080",
    "Enter your password: it must be long.",
    "Invalid token: expired",
    "Use --password to give the password.",
    "deploy ALL=(ALL) NOPASSWD: ALL",
    "passwd: files systemd",
    "/etc/passwd:root:x:0:0",
    "cat: /etc/passwd: Permission denied",
    "proxy_pass http://127.0.0.1:8080;",
    "http://localhost:8080/a@b",
    "--- PASS: TestLogin (0.00s)",
    "passwd: password updated successfully",
    "passwd:         compat",
    "passwd:         files",
    "password requisite pam_pwquality.so retry=3",
    "password required",
    "PWD=/Data/App",
    '"jsonwebtoken": "^9.0.2",',
    "private_key: certs/server.key",
    "existingSecret: postgres-credentials",
    "mkdir /var/lib/mysql -pv",
    "ProxyPass http://127.0.0.1:8080/",
    "fastcgi_pass backend1;",
    "CACHE_KEY=sessions",
    f"STRIPE_PUBLISHABLE_KEY={RANDOM}",
    "ollama runs x",
    "https://example.org:8443/@scope/package@1.2",
    "http://localhost:8080?mail=a@example.org",
    "http://[::1]:80/a@b",
    "http://host:$PORT/a@b",
    "[site](http://host:80),me@example.org",
    "postgres://db:5432/app?user=app@server",
    "mongodb://a:27017,b:27017/app?appName=x@y",
    "git+ssh://git@example.org:team/app.git@v1",
    "ssh://deploy@example.org:22/app@v1",
    "docker://alpine:3.20@sha256:0a1b2c",
    "app@tcp(db:3306)/app",
    "app:${DB_PASSWORD}@tcp(db:3306)/app",
    "root:x:0:0:root:/root:/bin/bash",
    "nobody:*:-2:-2:Unprivileged User:/var/empty:/usr/bin/false",
    "daemon:*:19000:0:99999:7:::",
    "passwd:1:root:x:0:0:root:/root:/bin/bash",
    "app.log:5432:INFO:root:Started",
    "app.log:1234:19:10:23 started",
    "[25/Dec/2026:19:10:23 +0000]",
    "link/ether 02:42:ac:11:00:02 brd ff:ff:ff:ff:ff:ff",
    "inet6 2001:5432:abcd:ef01:2345:aaaa:bbbb:cccc/64",
    "2001:db8:1:2:1234:abcd:ef01:abcd",
    "0.0.0.0:5432->5432/tcp, :::5432->5432/tcp",
    '"arn:aws:logs:*:*:log-group:app"',
    "Zadejte heslo: musí být dlouhé.",
    "Введите пароль: он должен быть длинным.",
    "heslo_soubor = /run/secrets/db",
    "enclave = production",
    "impasse = detected",
    "git checkout task-add-the-new-login-page-now",
]


@pytest.mark.parametrize("secret", SHAPES)
def test_well_known_shapes_are_masked_anywhere(secret):
    assert masker.mask(f"saw {secret} today") == f"saw {masker.mask(secret)} today"
    assert len(masker.mask(secret)) == len("[masked:123456]")


@pytest.mark.parametrize("secret", ["hunter2-Xy", "correcthorsebattery", RANDOM])
@pytest.mark.parametrize("place", PLACES)
def test_a_value_named_like_a_secret_is_masked_and_nothing_else(place, secret):
    mask = Masker([secret], b"key").mask_known(secret)
    assert masker.mask(place.replace("@", secret)) == place.replace("@", mask)


@pytest.mark.parametrize(
    "place",
    [
        "password ¤",
        "12\trootpw\t¤  # old\r\n",
        '  secret "¤";',
        "AuthLDAPBindPassword ¤",
        "ENV DB_PASSWORD ¤",
        "  fastcgi_param DB_PASSWORD ¤;",
        'proxy_set_header X-Api-Key "¤";',
        "env[DB_PASSWORD] = ¤",
        "  stats auth admin:¤",
        "user admin insecure-password ¤",
        "user default on >¤ ~*",
        "requirepass\n¤\n",
        "requirepass ¤ # rotate",
        "rocommunity ¤ default",
        "[smtp.example.org]:587 me@example.org:¤",
        "origin https://¤@example.org/a.git (fetch)",
        "MAILGUN_KEY=¤",
        '"name": "DB_PASSWORD",\n    "value": "¤"',
        "'passwordsalt' => '¤',",
    ],
)
def test_secrets_in_servers_own_formats_are_masked(place):
    assert_only_the_secret_is_masked(place, RANDOM)


def assert_only_the_secret_is_masked(place, secret):
    mask = Masker([secret], b"key").mask_known(secret)
    assert masker.mask(place.replace("¤", secret)) == place.replace("¤", mask)


def test_a_pgpass_password_may_hold_anything():
    for place in ("db:5432:*:app:¤\r\n", "/root/.pgpass:*:*:*:app:¤", "1:*:*:*:app:¤", "db:6432:shop:app:¤"):
        assert_only_the_secret_is_masked(place, "/k9/a\\:b@#'c")
    assert_only_the_secret_is_masked("db:5432:*:app:¤", "two words:more")
    assert_only_the_secret_is_masked("echo 'db:5432:*:app:¤' > .pgpass", "hunter2")
    assert_only_the_secret_is_masked("postgres://app:¤@db", "/k9/it's")


@pytest.mark.parametrize("secret", ["p@ss1", "k9/Hush", "k9#Hush", "k9?a=Hush", "k9:Hush", "a@b/c#d?e:f", "12#Hush/"])
@pytest.mark.parametrize(
    "place",
    [
        "postgres://app:¤@db:5432/shop",
        "redis://:¤@cache/0?name=a@b",
        "https://me:¤@example.org/@scope/package",
        "smtp://me@example.org:¤@mail:587",
        "amqp://a:¤@one,amqp://a:¤@two",
        "app:¤@tcp(db:3306)/app",
        ".env:3:DSN=app:¤@unix(/run/mysqld.sock)/app",
        'sql.Open("mysql", "app:¤@tcp(db)/app")',
        "mysql://app:¤@tcp(db:3306)/app",
    ],
)
def test_a_password_in_an_address_is_masked_whatever_it_holds(place, secret):
    assert_only_the_secret_is_masked(place, secret)


def test_a_database_password_may_start_like_a_port():
    assert_only_the_secret_is_masked("postgresql+psycopg://app:¤@db/app", "42/Hush")


NAMES = "heslo Passwort kennwort contraseña contrasena contrasen\u0303a clave mot_de_passe motDePasse mdp hasło haslo"
NAMES += " senha palavra-passe пароль parol tajemství tajemstvi tajomstvo Geheimnis secreto segredo sekret секрет"
NAMES += " таємниця DB_HESLO heslo_db ПАРОЛЬ_БД dbSenha Datenbankpasswort"


@pytest.mark.parametrize("name", [*NAMES.split(), "Mot de passe\xa0"])
def test_a_password_is_known_by_its_name_in_every_language(name):
    for place in ("{} = ¤", "{}: ¤", "{}='¤'"):
        for secret in ("hunter2-Xy", "žluťoučký1", "correcthorsebattery"):
            assert_only_the_secret_is_masked(place.format(name), secret)


FILES = [
    "db.example.org:5432:shop:app:¤",
    "*:*:*:postgres:¤",
    "10.0.0.5:6432:*:app@eu:¤",
    "machine example.org\n  login me\n  password ¤",
    "  password ¤",
    "machine example.org password ¤ login me",
    "root:$6$salt$¤0123456789:19000:0:99999:7:::",
    "me:{SHA}¤0123456789=",
    "DB_PASSWORD=¤",
    "password = a;¤",
    "heslo: ¤",
    "rocommunity ¤ default",
    "[smtp.example.org]:587 me:¤",
    "user default on >¤ ~*",
    "- name: DB_PASSWORD\n  value: ¤",
    "password: |\n  ¤",
    PEM.replace(BODY[0], "¤" * 4).strip(),
    f"MIIEowIBAAKCAQEA{RANDOM}\n{'¤' * 4}",
]
COMMANDS = [
    *(f"grep {flags} . etc" for flags in ("-r", "-rn", "-rh", "-rhn", "-rnb")),
    "grep -rn -A9 first etc",
    "cd etc; grep -H . *",
    "cat -n etc/*",
    "nl etc/*",
    "tail -v etc/*",
    "diff old etc/*",
    "diff etc/* old",
    "diff -u old etc/*",
    "git diff --no-index etc/* old",
    "git init -q; git add etc; git -c user.name=A -c user.email=a@b commit -qm a; git blame etc/*; git grep -n . HEAD",
    "sed 's/^/web-1  | /' etc/*",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_is_masked_whichever_command_shows_it(command, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "old").write_text("first\n")
    for content in FILES:
        (tmp_path / "etc/file").write_text(f"first\n{content.replace('¤', 'HushHushHush')}\nlast one\n")
        output = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True).stdout
        masked = masker.mask(output)
        assert "Hush" in output
        assert ("Hush" in masked, "last one" in masked) == (False, True), masked
        assert masker.restore(masked, output) == output


@pytest.mark.parametrize("margin", ["app/.pgpass:", "etc/file:1234:", "etc/file-12-", "    12\t", "> ", "+"])
def test_a_margin_adds_no_false_alarm_and_changes_no_mask(margin):
    for line in [*ORDINARY, *(each.replace("¤", "hunter2-Xy") for each in FILES[:3])]:
        assert masker.mask(margin + line) == margin + masker.mask(line)


@pytest.mark.parametrize("text", ORDINARY)
def test_prose_code_and_references_are_left_alone(text):
    assert masker.mask(text) == text


@pytest.mark.parametrize(
    "text", [PEM, PEM.replace("\n", "\r\n"), PEM.replace("\n", "\\n"), PEM.partition("\n")[2], PEM.rpartition("c2")[0]]
)
def test_private_keys_are_masked_even_in_part(text):
    masked = masker.mask(text)
    assert not any(line in masked for line in BODY)
    assert masked.count("\n") == text.count("\n")
    assert masker.restore(masked, text) == text


@pytest.mark.parametrize("prefix", ["", "a", "ab", "user:"])
def test_known_values_are_masked_in_their_encodings(prefix):
    for form in (KNOWN, quote(KNOWN, safe=""), escape(KNOWN), base64.b64encode(f"{prefix}{KNOWN}!".encode()).decode()):
        assert has_mask(masker.mask_known(f"see {form}."))


def test_the_tag_depends_on_the_key():
    assert Masker([KNOWN], b"other").mask(KNOWN) != masker.mask(KNOWN)


def test_a_masked_file_written_back_keeps_its_secrets():
    original = f"PORT=8080\nDB_PASSWORD=hunter2\nKEY={KNOWN}\n"
    assert masker.restore(masker.mask(original).replace("8080", "8081"), original) == original.replace("8080", "8081")


def test_a_mask_from_elsewhere_is_refused_with_a_hint():
    with pytest.raises(Problem) as refusal:
        masker.restore(masker.mask("DB_PASSWORD=hunter2"), "DB_PASSWORD=another1")
    assert "{{secret:NAME}}" in ENGLISH.tell_plain(refusal.value)


FRAGMENTS = [*SHAPES, *ORDINARY, *PLACES, KNOWN, PEM, "password", "=", ": ", '"', "'", "\n", "\r\n", " ", "a1b2c3d4"]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=8).map("".join))
def test_masking_is_idempotent_reversible_and_keeps_lines(text):
    masked = masker.mask(text)
    assert KNOWN not in masked
    assert masker.mask(masked) == masked
    assert masked.count("\n") == text.count("\n")
    assert masker.restore(masked, text) == text


def test_placeholders_are_listed_and_filled_once():
    text = "{{secret:a}} {{ secret:b }} {{secret:a}}"
    assert secret_names(text) == ["a", "b"]
    assert fill_secrets(text, {"a": r"\1{{secret:b}}", "b": "2"}) == r"\1{{secret:b}} 2 \1{{secret:b}}"


@pytest.mark.parametrize("fill", [fill_secrets, shell_with_secrets])
def test_an_unknown_name_is_refused(fill):
    with pytest.raises(Problem, match="unknown_secret"):
        fill("echo {{secret:nope}}", {"a": "1"})


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("printf %s a@b", "a@b"),
        ('printf %s "it\'s @"', "it's @"),
        ("printf %s '\"$x @'", '"$x @'),
        ("printf %s \"$(printf %s '@' @)\"", "@@"),
        ('printf %s "`printf %s @`"', "@"),
        ("# it's a note\nprintf %s $((1 << 2)) @", "4@"),
        ('printf %s "$@"', "$@"),
        ("cat <<END\nit's @ $(printf %s @)\nEND\nprintf %s '@'", "it's @ @\n@"),
        ("cat <<'THE END'\n$x `y` \\@\\\nTHE END\n", "$x `y` \\@\\\n"),
        ("cat <<-\\A; cat <<'B'\n\t@\n\tA\nit's $x\nB\nprintf %s @", "@\nit's $x\n@"),
    ],
)
def test_a_secret_reaches_the_command_as_plain_text(shell, command, printed, tmp_path):
    value = "a  'b\" $(echo no) `echo no` \\ * ;\nEND"
    line, env = shell_with_secrets(command.replace("@", "{{secret:it}}"), {"it": value, "unused": "1"})
    ran = subprocess.run([shell, "-c", line], env={"PATH": "/usr/bin:/bin", **env}, capture_output=True, cwd=tmp_path)
    assert ran.stdout.decode() == printed.replace("@", value)
    assert list(env.values()) == [value]
    assert "echo no" not in line


def test_a_secret_is_never_evaluated_as_arithmetic():
    with pytest.raises(Problem, match="secret_misplaced"):
        shell_with_secrets("echo $(( (1) + {{secret:a}} ))", {"a": "1"})
