"""The list of guards keeps up with the source and the tests."""

import subprocess
import sys

from tests.guards.listing import ROOT, all_guards, sources


def test_each_guards_text_occurs_exactly_once():
    source = sources(ROOT)
    places = {guard.name: guard.places(source) for guard in all_guards()}
    assert places
    assert {name: files for name, files in places.items() if len(files) != 1} == {}


def test_each_guard_names_tests_that_exist():
    guards = all_guards()
    assert [guard.name for guard in guards if not guard.tests] == []
    tests = sorted({test for guard in guards for test in guard.tests})
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *tests]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout[-2000:]
