"""What the script counts as caught, on a project of one guard."""

import pytest

from tests.guards.__main__ import try_without
from tests.guards.listing import Guard

SOURCE = "import os\n\n\ndef allowed(person):\n    return person == 'owner'\n"
TESTS = """
from bot.door import allowed

def test_stranger():
    assert not allowed("stranger")

def test_owner():
    assert allowed("owner")

def test_always_fails():
    assert allowed("owner") is None
"""


@pytest.mark.parametrize(
    ("text", "without", "test", "verdict"),
    [
        ("person == 'owner'", "True", "test_stranger", "caught"),
        ("person == 'owner'", "True", "test_owner", "SURVIVED"),
        ("person == 'owner'", "True", "test_always_fails", "BROKEN"),
        ("person == 'owner'", "True", "test_missing", "BROKEN"),
        ("person == 'owner'", "(", "test_stranger", "BROKEN"),
        ("person == 'owner'", "person.owner", "test_stranger", "BROKEN"),
        ("import os", "import no_such_module", "test_stranger", "BROKEN"),
        ("person", "anyone", "test_stranger", "BROKEN"),
    ],
)
@pytest.mark.sampled(one_in=4)
def test_only_a_test_that_passes_with_the_guard_and_fails_without_it_counts(
    tmp_path, monkeypatch, text, without, test, verdict
):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # starts faster
    (package := tmp_path / "tree/bot").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "door.py").write_text(SOURCE)
    (package.parent / "test_door.py").write_text(TESTS)
    guard = Guard("A promise", "list", "door", text, without, [f"test_door.py::{test}"])
    assert try_without(guard, package.parent)[0] == verdict
    assert (package / "door.py").read_text() == SOURCE
