import codecs
from pathlib import Path

import pytest

from bot.config import additions
from bot.config.edit import edited
from bot.config.load import config_text, parse_config
from bot.domain.problem import Problem
from bot.store.config_file import save

FILE = Path("config.yaml")
WEB2 = {"hosts": {"web2": {"address": "192.0.2.11"}}}
KEPT = """\
# Ours.
Telegram:
    token: ${TOKEN}   # from the vault
    allow:
      - 1  # me
      - "${DEPUTY}"

# Servers
hosts:
    web1: &usual {address: 192.0.2.10, vars: {mode: 0640, on: True, n: +1.10}}
    db:
    db2:
        <<: *usual
        user: 'no'

# Passwords
secrets:
    a: !literal $ECRET
    b: ~
    c: |
        one
        # two
"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("TOKEN", "1:a")
    monkeypatch.setenv("DEPUTY", "2")


def test_only_the_new_lines_differ_and_they_stand_in_their_sections():
    text = edited(KEPT, WEB2 | {"telegram": {"allow": ["3"]}}, FILE)
    wanted = KEPT.replace('DEPUTY}"\n', 'DEPUTY}"\n      - 3\n')
    assert text == wanted.replace("'no'\n", "'no'\n    web2:\n        address: 192.0.2.11\n")


def test_a_removed_key_leaves_the_comments_below_it():
    old = "model:\n  provider: openai\n  name: x\n\n# Mine\nlanguage: cs\n"
    assert edited(old, {"model": {"name": None}}, FILE) == old.replace("  name: x\n", "")


@pytest.mark.parametrize(
    "old", ["", "# Only words\n", "---\n# Only words\n", "---\n# Words\nlanguage: cs\n", "language: cs", "hosts:\n"]
)
def test_a_file_with_little_in_it(old):
    text = edited(old, WEB2, FILE)
    assert text.startswith(old) and list(parse_config(text, FILE).hosts) == ["web2"]


def test_a_list_that_is_joined_keeps_its_comments():
    old = 'telegram:\n  token: "a #b"\n  allow: [1,  # me\n          2]  # deputy\n'
    text = edited(old, {"telegram": {"token": "t", "allow": ["3"]}}, FILE)
    assert "# me" in text and "# deputy" in text and "#b" not in text


def test_the_example_keeps_every_line():
    old = (Path(__file__).parents[2] / "config.example.yaml").read_text()
    assert edited(old, WEB2, FILE).startswith(old)


@pytest.mark.parametrize("value", ["null", "~", "a: b", "x\nallow: '*'", "*a", "# no", "[1]", "::1", "!literal x"])
@pytest.mark.parametrize("old", ["secrets: {a: b}", "secrets:\n  a: b"])
def test_values_stay_text(old, value):
    assert parse_config(edited(old, {"secrets": {"c": value}}, FILE), FILE).secrets == {"a": "b", "c": value}


def test_a_single_id_becomes_a_list():
    text = edited("telegram:\n  token: t\n  allow: ${DEPUTY}\n", {"telegram": {"allow": ["3"]}}, FILE)
    assert "${DEPUTY}" in text and parse_config(text, FILE).telegram.allow == ("2", "3")


@pytest.mark.parametrize("old", ["{token: t, allow: &us [1], owners: *us}", "{<<: {token: t, allow: [1]}}"])
def test_an_alias_cannot_make_a_newcomer_an_owner(old):
    with pytest.raises(Problem, match="by_hand"):
        edited(f"telegram: {old}", {"telegram": {"allow": ["3"]}}, FILE)


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_a_windows_file_stays_one_and_keeps_its_mode(tmp_path, mark, encoding):
    (file := tmp_path / "config.yaml").write_bytes(old := mark + "# Žluť\r\nlanguage: cs\r\n".encode(encoding))
    file.chmod(0o640)
    save(file, edited(config_text(file), {"timezone": "UTC"}, file))
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (old + "timezone: UTC\r\n".encode(encoding), 0o640)


def test_a_first_approver_leaves_the_owners_of_both_platforms_their_right():
    old = "telegram: {token: t, allow: [1]}\nslack: {bot_token: b, app_token: a, allow: [U1, U2]}"
    config = parse_config(edited(old, additions.person(parse_config(old, FILE), "U2", "", True), FILE), FILE)
    assert (config.telegram.approvers, config.slack.approvers) == (("1",), ("U1", "U2"))


def test_a_login_may_have_an_ipv6_address():
    assert additions.login("a.b@[2001:db8::1]:22") == {"address": "2001:db8::1", "port": "22", "user": "a.b"}
