"""Takes out each guard of the five promises in turn, in a copy of the tree, and expects one of its tests to fail.

    python -m tests.guards [NAME...]

A NAME is a guard's or a list's, such as `stale-go-ahead` or `planning`, or it is `once-untested`.

TAKE CARE: with a guard out, the command that a test expects to be refused really runs, with your rights. Before you
name a test in a list, read it and make sure that every command in it touches only its own scratch files and processes.
Never name a test that replays a corpus of dangerous commands (tests/data), or whose commands name real paths, reboot,
send signals or change a firewall.
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from tests.guards.listing import ROOT, Guard, all_guards, sources

COPIED = ("bot", "tests", "skills", "examples", "docs")
# Signs that the replacement broke the code. The bot may catch and log them, so all of the output is searched.
BROKEN = re.compile(r"(?:Import|ModuleNotFound|Syntax|Name|UnboundLocal|Type|Attribute)Error.*|Failed: Timeout.*")
SECONDS = itertools.count(1)


def main(names: list[str]) -> int:
    guards = [guard for guard in all_guards() if not names or guard.labels & set(names)]
    if unknown := set(names) - {name for guard in guards for name in guard.labels}:
        sys.exit(f"No such guard or list: {', '.join(sorted(unknown))}")
    began, caught = time.monotonic(), Counter[str]()
    with tempfile.TemporaryDirectory(prefix="guards-") as folder:
        tree = copy_tree(Path(folder, "tree"))
        for guard in guards:
            verdict, reason = try_without(guard, tree)
            caught[guard.promise] += verdict == "caught"
            print(f"{verdict:8} {guard.name}: {reason.splitlines()[0][:100]}", flush=True)
    for promise, total in Counter(guard.promise for guard in guards).items():
        print(f"{promise}: {caught[promise]} of {total}")
    print(f"{time.monotonic() - began:.0f} s")
    return int(caught.total() < len(guards))


def copy_tree(tree: Path) -> Path:
    for name in COPIED:
        shutil.copytree(ROOT / name, tree / name)
    for file in filter(Path.is_file, ROOT.glob("[!.]*")):
        shutil.copy(file, tree)
    return tree


def try_without(guard: Guard, tree: Path) -> tuple[str, str]:
    """The verdict (caught, SURVIVED or BROKEN) and its reason."""
    if len(places := guard.places(sources(tree))) != 1:
        return "BROKEN", f"its text occurs {len(places)} times"
    outcome, reason = with_every_guard(tree, *guard.tests)
    if outcome != "passed":
        return "BROKEN", f"with the guard in, {outcome}: {reason}"
    original = (file := tree / places[0]).read_bytes()
    rewrite(file, guard.taken_out_of(original))
    try:
        if fault := fault_in(file):
            return "BROKEN", fault
        outcome, reason = pytest(tree, *guard.tests)
    finally:
        rewrite(file, original)
    if outcome == "passed":
        return "SURVIVED", "its tests pass without it"
    return ("caught", reason) if outcome == "failure" else ("BROKEN", f"{outcome}: {reason}")


@cache
def with_every_guard(tree: Path, *tests: str) -> tuple[str, str]:
    return pytest(tree, *tests)


def rewrite(file: Path, source: bytes) -> None:
    file.write_bytes(source)
    os.utime(file, (second := next(SECONDS), second))  # Python tells versions apart by their size and second


def fault_in(file: Path) -> str:
    """Bad syntax or an undefined name, for which a test would fail whether or not it needs the guard."""
    ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--select=F82", "--output-format=concise"]
    if not (checker := {".py": ruff, ".sh": ["sh", "-n"]}.get(file.suffix)):
        return ""
    done = subprocess.run([*checker, file], capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def pytest(tree: Path, *tests: str) -> tuple[str, str]:
    """The outcome (passed, failure, error or skipped) and message of the first test that does not pass."""
    report, home, log = (tree.parent / name for name in ("report.xml", "home", "log"))
    report.unlink(missing_ok=True)
    home.mkdir(exist_ok=True)
    options = ["-q", "--exitfirst", "--tb=short", f"--junitxml={report}", f"--basetemp={tree.parent / 'tmp'}"]
    env = os.environ | {"PYTHONPATH": str(tree), "HOME": str(home)}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tree.parent / "compiled")}  # halves the time
    with log.open("w") as output:
        command = [sys.executable, "-m", "pytest", *options, *tests]
        code = subprocess.run(command, cwd=tree, env=env, stdout=output, stderr=output).returncode
    if code not in (0, 1) or not report.exists():
        return "error", f"pytest ended with status {code}"
    if code and (sign := BROKEN.search(log.read_text(errors="replace"))):
        return "error", sign[0]
    for found in ElementTree.parse(report).iterfind(".//testcase/*"):
        if found.tag in ("failure", "error", "skipped"):
            return found.tag, found.get("message") or found.tag
    return "passed", ""


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
