import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.load import MAX_BYTES, ConfigError, load_config, parse_config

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
        ("a: &a [*a]", "nested too deeply"),
        pytest.param(
            "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12)),
            "repeats too much",
            id="aliases",
        ),
    ],
)
def test_a_broken_config_names_the_cause(load, text, said):
    with pytest.raises(ConfigError, match=said):
        load(text)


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
