import pytest

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import load_rules, rules_for
from bot.policy.commands.verdict import Access

OWN = """
"appctl status|queue" = { flags = "-v --format=json|text", args = 1, access = "Sockets" }
"git lfs ls-files" = "--size"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_owner_adds_programs_and_subcommands(tmp_path, encoding):
    (tmp_path / "own.TOML").write_bytes(OWN.replace("\n", "\r\n").encode(encoding))
    rules = load_rules([tmp_path])
    assert classify("appctl queue -v --format json mail", rules).access is Access.SOCKETS
    assert classify("git lfs ls-files --size && git status", rules).read_only
    for line in ("appctl", "appctl purge", "appctl --help", "appctl status a b", "appctl status --format=xml"):
        assert not classify(line, rules).read_only, line
    assert not classify("appctl status", load_rules()).read_only


@pytest.mark.parametrize(
    "rule",
    [
        '{ flag = "-v" }',
        '"verbose"',
        '{ args = "two" }',
        "{ args = -1 }",
        '{ access = "root" }',
        '{ match = "(" }',
        '"-o=("',
        '{ check = "perl" }',
        '{ flags = "*", needs = "-n" }',
        "7",
    ],
)
def test_a_broken_rule_is_named_with_its_file(tmp_path, rule):
    (tmp_path / "own.toml").write_text(f'"appctl status" = {rule}')
    with pytest.raises(Problem) as raised:
        load_rules([tmp_path / "own.toml"])
    assert "own.toml, rule appctl status" in ENGLISH.tell_plain(raised.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "No such file"), (b"a = \n", "line 1"), (b"#" * 1_000_001, "larger")],
    ids=["missing", "malformed", "huge"],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, data, cause):
    if data:
        (tmp_path / "own.toml").write_bytes(data)
    with pytest.raises(Problem) as raised:
        load_rules([tmp_path / "own.toml"])
    assert "own.toml" in ENGLISH.tell_plain(raised.value)
    assert cause in ENGLISH.tell_plain(raised.value)


def test_configured_hosts_are_approved(tmp_path):
    config = Config.model_validate({"hosts": {"web": {"address": "web.example.org"}}}, context={"folder": tmp_path})
    assert classify("curl -I https://web.example.org localhost", rules_for(config)).read_only
