"""A platform from another package, and ids with colons."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.load import ConfigError
from bot.domain.chat import Address

MANUAL = (Path(__file__).parents[2] / "docs/extending.md").read_text()
IDS = st.text("a:%3A25!")


@given(IDS, IDS)
def test_any_address_survives_its_key(chat, thread):
    assert Address.parse((address := Address("matrix", chat, thread)).key) == address


@given(IDS.filter(lambda chat: ":" not in chat), IDS)
def test_a_released_key_means_what_it_did(chat, thread):
    address, key = Address("terminal", chat, thread), f"terminal:{chat}:{thread}"
    assert (address.key, Address.parse(key)) == (key, address)


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"matrx": {"token": "t"}}, "The nearest is matrix"),
        ({"people": {"jana": {"matrx": "x"}}}, "people.jana.matrx: unknown key. The nearest is matrix"),
        ({"people": {"jana": {"matrix": "jana"}}}, "people.jana.matrix: 'jana' is not a Matrix id"),
    ],
)
def test_a_mistake_about_a_platform_is_named(configure, settings, fault):
    with pytest.raises(ConfigError, match=fault):
        configure(**settings)


@pytest.fixture
def with_pigeon(tmp_path):
    """Runs Python where the manual's plug-in is installed, with `config` read from the given text."""
    (tmp_path / "planbot_pigeon.py").write_text(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    (info := tmp_path / "planbot_pigeon-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: planbot-pigeon\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[planbot.channels]\npigeon = planbot_pigeon:Pigeon\nbroken = gone:Gone\n")

    def run(text, code=""):
        (tmp_path / "config.yaml").write_text(text)
        script = f"import sys\nfrom bot.config.load import load_config\nconfig = load_config()\n{code}"
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
        return (done.stdout + done.stderr).strip()

    return run


def test_the_manuals_plug_in_brings_its_settings_and_people(with_pigeon):
    text = "Pigeon: {token: coo, allow: ['loft:1']}\npeople: {jana: {pigeon: 'loft:1'}}"
    code = """
from bot.approvals.rights import People
from bot.config.additions import person
print(People(config).find("jana").owner, config.secret_values(), person(config, "loft:2", "", False))"""
    assert with_pigeon(text, code) == "True {'coo'} {'pigeon': {'allow': ['loft:2']}}"
    assert "names a channel that can't be loaded (No module named 'gone')" in with_pigeon("broken: {token: t}")


def test_only_a_configured_channel_is_imported(with_pigeon):
    code = "print(*sorted(name for name in sys.modules if 'pigeon' in name or name.startswith('bot.channels.')))"
    wanted = "bot.channels.plugin bot.channels.telegram bot.channels.telegram.settings"
    assert with_pigeon("telegram: {token: t}", code) == wanted
