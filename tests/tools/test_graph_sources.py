import os
import subprocess

import pytest

from bot.hosts.files.protection import Survey
from bot.integrations.graph.sources import list_sources

FOLDERS = ("", "build/", "build/deep/", "src/", "src/build/", "src/my dir/")


def listed(root):
    return list_sources(root, Survey(())).files


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text("c.go\n")
    for folder in FOLDERS:
        (root / folder).mkdir(exist_ok=True)
        for name in ("a.py", "keep.py", "#b.js", "c.go"):
            (root / folder / name).touch()
    return root


@pytest.mark.parametrize(
    ("top", "nested"),
    [
        ("build/\n!build/keep.py", ""),
        ("/build\n!c.go", "/a.py"),
        ("*.py", "!keep.py"),
        ("build", "!build/"),
        ("build/**\n!build/keep.py", ""),
        ("build/**/", "**"),
        ("build/*\n!build/deep", ""),
        ("*\n!*/\n!*.py", ""),
        ("**/deep\nsrc/**/a.py", "my dir/"),
        ("\ufeff[^k].py  \r\n\\#b.js\r\n", "# keep.py"),
        ("!\nbroken\\\n[z-a]\na.py/\nkeep.py", ""),
    ],
)
def test_the_graph_ignores_what_git_ignores(repository, top, nested):
    (repository / ".gitignore").write_bytes(top.encode())
    (repository / "src/.gitignore").write_text(nested)
    command = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=repository, text=True).split("\0")
    assert set(listed(repository)) == {name for name in names if name and not name.endswith(".gitignore")}


def test_a_pattern_that_could_take_minutes_is_skipped(tmp_path):
    (tmp_path / ".gitignore").write_text("*a" * 12 + "*.py")
    (tmp_path / ("a" * 12 + ".py")).touch()
    assert len(listed(tmp_path)) == 1


def test_a_change_is_seen_though_size_and_date_are_kept(tmp_path):
    (file := tmp_path / "a.py").write_text("a = 1")
    before, known = file.stat(), listed(tmp_path)
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("b = 1")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert listed(tmp_path) != known
