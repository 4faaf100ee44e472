import contextlib
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.files import MAX_BYTES
from bot.config.load import ConfigError, load_config, parse_config
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.integrations.extensions.manifest import read_extension

CLEAN = "language: cs\ntelegram:\n  token: 1:a\n  allow: [111]\npermissions:\n  terminal: never\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        (file := tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(file)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("telegram", "Telegram").replace("never", "NEVER").replace("cs", "cs_CZ"),
        CLEAN.replace("\n", "  \n\n").rstrip(),
        "---\n" + CLEAN + "slack:\n",
    ],
)
def test_files_as_people_save_them_read_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize("allow", ["[111]", '["111"]', "111", "[' 111 ']"])
def test_an_id_may_be_a_number_or_a_string(load, allow):
    assert load(f"telegram: {{token: t, allow: {allow}}}").telegram.allow == ("111",)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("telegram:\n  token: t\n  allow:\n    - 1\n    - '@me'", "line 5: telegram.allow: '@me' is not a numeric"),
        ("telegram:\n  token: t\n  allow: [@me]", "line 3: .*Handles can change"),
        ("slack:\n  bot_token: t\n  app_token: t\n  allow: [me]", "line 4: slack.allow: 'me' is not a member id"),
        ("language: en\ntelegram:\n  tokne: t", "line 3: telegram.tokne: unknown key. The nearest is token"),
        ("hosts:\n  web1:\n    adress: a", "line 3: hosts.web1.adress: unknown key. The nearest is address"),
        ("\ntelegram:\n  allow: [1]", "line 2: telegram.token: this key is required"),
        ("limits:\n  rounds: 0", "line 2: limits.rounds: it should be greater than 0"),
        ("permissions:\n  write: maybe", "line 2: permissions.write: it should be 'always', 'ask' or 'never'"),
        ("language: en\nLanguage: cs", "line 2: language: this key appears twice"),
        ("limits:\n\trounds: 1", "line 2: this is not valid YAML"),
        ("\ndatabase: ${PLANBOT_UNSET}", "line 2: database: the environment variable PLANBOT_UNSET is not set"),
        ("workspace: .\nstate_dir: state", "state_dir and workspace must be separate"),
        ('workspace: "a\\0b"', "line 1: workspace: "),
        ("workspace: ~nobody-at-all/x", "a path can't be followed"),
        ("language:\xa0cs\nlimits:\n  rounds: 1", "line 1: .*no-break space"),
        ("- a\n- b", "expected keys with values"),
        (b"\nlanguage: \xe8e", "line 2: this is not UTF-8"),
        pytest.param("#" * MAX_BYTES + "\n", "larger than", id="large"),
        pytest.param("a: " + "[" * 2000, "not valid YAML", id="deep"),
        ("a: &a [*a]", "repeats too much"),
        ("a: " + "[" * 30 + "]" * 30, "nested too deeply"),
        ("limits:\n  step_seconds: 1.000", r"line 2: limits.step_seconds: 1\.000 can be read .* Write 1000 or 1\."),
        ("limits:\n  step_seconds: 1,800", "line 2: limits.step_seconds: '1,800' is not a plain whole number"),
        ("hosts:\n  a: {port: 22.000}", "line 2: hosts.a.port: .* Write 22000 or 22"),
        ("hosts:\n  a: {port: 70000}", "line 2: hosts.a.port: it should be less than 65536"),
        ("telegram: {token: t, sends_per_second: 1.500}", r"sends_per_second: .* Write 1500 or 1\.5"),
        ("hosts:\n  a:\n    <<: {Two-Person: }", "line 3: hosts.a.two_person: the value is empty"),
        ("hosts:\n  a: &a {two_person: true}\n  b:\n    <<: a", r"line 4: hosts.b.<<: .*Write <<: \*name"),
        ("secrets:\n  “db”: x", "line 2: secrets.“db”: it has curly quotes"),
        ("secrets:\n  db: {{ vault }}", "line 2: secrets.db: a key must be a name"),
    ],
)
def test_a_broken_config_names_the_cause(load, text, said):
    with pytest.raises(ConfigError, match=said):
        load(text)


@pytest.mark.parametrize("empty", ["", "~", "# later"])
@pytest.mark.parametrize(
    "start",
    [
        *(f"hosts:\n  web1:\n    {key}" for key in ("two_person", "files_only", "sudo")),
        *(f"permissions:\n  terminal: ask\n  {key}" for key in ("write", "network")),
        *(f"telegram:\n  token: t\n  {key}" for key in ("approvers", "owners")),
        "read_only:\n  hide: []\n  http_hosts",
    ],
)
def test_an_empty_value_never_drops_a_protection(load, start, empty):
    with pytest.raises(ConfigError, match=rf"line 3: .*\.{start.split()[-1]}: the value is empty"):
        load(f"{start}: {empty}\n")


@pytest.mark.parametrize(
    ("value", "said"),
    [
        *((quoted, "curly quotes") for quoted in ("“HUSH”", "„HUSH“", "‘HUSH’", "«HUSH»", "“${HOME}”")),
        *((named, "variable") for named in ("$HUSH", "'$HUSH'", "Bearer $HUSH", "pg://a:$HUSH@db", "$HUSH/x")),
        *((named, "variable") for named in ("${A:-HUSH}", "x${A-HUSH}", "${ HUSH }", "${HUSH", "${env:HUSH}")),
        *((named, "variable") for named in ("$(cat HUSH)", "'%HUSH%'", "$env:HUSH", "$api_key")),
        *((tagged, "a tag") for tagged in ("!env HUSH", "!HUSH")),
    ],
)
def test_a_value_that_may_not_mean_what_it_says_is_refused_unseen_until_it_is_marked_literal(load, value, said):
    with pytest.raises(ConfigError, match=f"line 2: secrets.db: .*{said}") as refusal:
        load(f"secrets:\n  db: {value}\n")
    assert "HUSH" not in str(refusal.value)
    assert load(f'secrets:\n  db: !literal "{value}"').secrets == {"db": value}


@pytest.mark.parametrize("value", ["pa$$W0RD", "$ecret1", "a$BC", "$2b$12$ABC", "$A1!x", "it’s", "“a”", "!a", "1.000"])
def test_a_quoted_password_with_odd_characters_stays_as_it_is(load, value):
    assert load(f'secrets:\n  db: "{value}"').secrets == {"db": value}


def test_values_with_one_reading_are_accepted(load):
    config = load(
        "limits: {rounds: 040, step_seconds: 60.0, daily_tokens: 1_000, subagents: }\n"
        "model: {provider: ollama, price: {input: 1.250, output: 3.125}}\n"
        "permissions: {terminal: }\nweb: {hosted_search: }\n"
        "hosts:\n  sudo:\n  a: &a {two_person: yes}\n  b: {<<: [*a, {two_person: no, port: 22}]}\n"
        "mcpServers: {a: {command: sh, args: [-c, 'exec $HOME/mcp ${PORT:-80}']}}"
    )
    assert config.limits == Config(limits={"rounds": 40, "step_seconds": 60, "daily_tokens": 1000}).limits
    assert (config.model.price.input, config.permissions.terminal, config.web.hosted_search) == (1.25, "ask", False)
    assert (list(config.hosts), config.hosts["b"].two_person, config.hosts["b"].port) == (["sudo", "a", "b"], True, 22)
    assert config.mcp_servers["a"].args[1] == "exec $HOME/mcp ${PORT:-80}"


NESTED = "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(6))
MULTIPLIED = {
    "values": NESTED,
    "a key": "? {" + NESTED.replace("\n", ", ") + "}\n: x",
    "a long string": f"a: &a {'x' * 20_000}\nb: [{'*a,' * 20_000}]",
    "merges": "k0: &k0 {a: b}\n" + "".join(f"k{n + 1}: &k{n + 1} {{<<: [{f'*k{n},' * 9}]}}\n" for n in range(6)),
}


@pytest.mark.parametrize("kind", MULTIPLIED)
def test_aliases_that_multiply_are_refused_in_little_memory_in_a_config_and_a_manifest(load, tmp_path, kind):
    (tmp_path / "extension.yaml").write_text(MULTIPLIED[kind])
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError, match=r"line \d: .*repeats too much.*Use fewer aliases"):
            load(MULTIPLIED[kind])
        with pytest.raises(Problem) as refusal:
            read_extension(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert "repeats too much" in ENGLISH.tell_plain(refusal.value)


def test_values_stay_as_typed_and_a_variable_is_never_read_as_yaml(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a: [b] # ${HOME}")
    config = load("secrets:\n  pin: 0123\n  word: no\n  db: x${PASSWORD}")
    assert config.secrets == {"pin": "0123", "word": "no", "db": "xa: [b] # ${HOME}"}
    assert config.variables == {"PASSWORD"}


def test_the_file_here_comes_before_the_users_own_and_paths_start_beside_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "own"))
    monkeypatch.chdir(tmp_path)
    assert (load_config().file, load_config().workspace) == (None, tmp_path / "workspace")
    (own := tmp_path / "own/planbot").mkdir(parents=True)
    (own / "config.yaml").write_text("workspace: w")
    assert load_config().workspace == own / "w"
    Path("config.yaml").write_text("workspace: w")
    assert load_config().workspace == tmp_path / "w"
    with pytest.raises(ConfigError, match=r"Can't read missing\.yaml"):
        load_config(Path("missing.yaml"))


PIECES = ["hosts", "model", "roles", "mcpServers", "limits", "env", "args", "a", ": ", ":\n  ", "\n", "- ", "<<", "? "]


@given(st.lists(st.sampled_from([*PIECES, *"[]{},~1", "&x ", "*x"]), max_size=14).map("".join))
def test_any_text_gives_a_config_or_a_config_error(text):
    with contextlib.suppress(ConfigError):
        assert parse_config(text, Path("config.yaml")).limits.rounds > 0
