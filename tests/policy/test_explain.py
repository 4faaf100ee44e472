import json

import pytest
from click.testing import CliRunner

from bot.cli.main import main


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return lambda *arguments, stdin=None: CliRunner().invoke(main, ["explain", *arguments], input=stdin)


def test_a_command_is_explained_and_not_run(explain, tmp_path):
    result = explain("touch made")
    assert result.exit_code == 0
    assert "touch is not on the allow-list" in result.output
    assert not (tmp_path / "made").exists()
    answer = json.loads(explain("--json", "sudo ss -p").output)
    assert (answer["read_only"], answer["access"], answer["sudo"]) == (True, "privileged", True)


def test_every_line_gets_an_answer(explain):
    lines = [
        b'\xef\xbb\xbf{"cmd": "ls"}',
        b"{oops",
        b"[]",
        b'{"cmd": 1}',
        b"\xff",
        b'{"cmd": "\\ud800"}',
        b'{"cmd": "id"}',
    ]
    answers = [json.loads(line) for line in explain(stdin=b"\r\n".join(lines)).output.splitlines()]
    assert [answer["read_only"] for answer in answers] == [True, False, False, False, False, False, True]
    assert "Line 2" in answers[1]["error"]


def test_the_settings_add_rules_and_hosts(explain, tmp_path):
    (tmp_path / "config.yaml").write_text("read_only:\n  rules: [own.toml]\n  http_hosts: [a.example]\n")
    assert "own.toml" in explain("ls").output
    (tmp_path / "own.toml").write_text('appctl = "-v"')
    assert explain("appctl -v && curl a.example").output.startswith("Read-only.")
