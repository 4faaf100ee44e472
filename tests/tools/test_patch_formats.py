import difflib
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.integrations import patch

HUNK = "@@ -1 +1 @@\n-a\n+b\n"
PLAIN = f"--- a/f\n+++ b/f\n{HUNK}"
AWKWARD = ["", " ", "a", "a ", "b", "-- x", "++ y", "@@", "```", "\\ z", "diff --git a/q b/q", "*** Add File: q", "ž\f"]


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (PLAIN, "f", "f"),
        (f"--- f\n+++ f\n{HUNK}", "f", "f"),
        (f"--- f\n+++ b/f\n{HUNK}", "f", "f"),
        (f"--- /srv/f\n+++ /srv/f\n{HUNK}", "/srv/f", "/srv/f"),
        (f"--- f.orig\t2026-01-01 10:00:00\n+++ f\t2026-01-01 10:00:01\n{HUNK}", "f", "f"),
        (f"diff --git a/f b/f\nindex 1..2 100644\n{PLAIN}", "f", "f"),
        (f"diff --git a/f b/f\n{HUNK}", "f", "f"),
        (f"diff --git a/my f b/my f\n--- a/my f\t\n+++ b/my f\t\n{HUNK}", "my f", "my f"),
        (f'--- "a/\\305\\276"\n+++ "b/\\305\\276"\n{HUNK}', "ž", "ž"),
        (f"diff --git a/f b/g\nrename from f\nrename to g\n--- a/f\n+++ b/g\n{HUNK}", "f", "g"),
        (f"Index: f\n=====\n{PLAIN}", "f", "f"),
        (f"Subject: [PATCH] x\n\n---\n f | 2 +-\n\ndiff --git a/f b/f\n{PLAIN}-- \n2.39.5\n\n", "f", "f"),
        (f"Here it is:\n```diff\n{PLAIN}```\n- That is all.", "f", "f"),
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), "f", "f"),
        ("--- a/f\n+++ b/f\n-a\n+b", "f", "f"),
        ("*** Begin Patch\n*** update file: f\n*** Move to: g\n@@\n-a\n+b\n*** End Patch\nDone.", "f", "g"),
    ],
)
def test_every_kind_of_header_names_the_file(text, old, new):
    (file,) = patch.parse(text)
    assert (file.old, file.new, patch.apply("a\n", file.hunks)) == (old, new, "b\n")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("--- a/g\n+++ /dev/null\n", ("g", "")),
        ("diff --git a/g b/h\nrename from g\nrename to h\n", ("g", "h")),
        ("diff --git a/my g b/my h\nrename from my g\nrename to my h\n", ("my g", "my h")),
        ("diff --git a/g b/g\nnew file mode 100644\n", ("", "g")),
        ("diff --git a/g b/g\ndeleted file mode 100644\n", ("g", "")),
    ],
)
def test_a_file_without_hunks_is_not_lost_beside_another(text, names):
    assert [(file.old, file.new) for file in patch.parse(text + PLAIN)] == [names, ("f", "f")]
    assert [(file.old, file.new) for file in patch.parse(PLAIN + text)] == [("f", "f"), names]


def test_a_new_file_keeps_its_lines_without_a_hunk_header():
    assert patch.created(patch.parse("--- /dev/null\n+++ b/f\n+a\n\n+b")[0].hunks) == "a\n\nb\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HUNK, "No file is named"),
        ("--- a/f\n+++ b/f\n@@\n a", "no line that starts with"),
        ("--- /dev/null\n+++ b/f\n@@\na", "must start with"),
        ("diff --git a/f b/f\nBinary files a/f and b/f differ", "Use a command"),
        ("diff --git a/f b/f\nold mode 100644\nnew mode 100755", "Use a command"),
        (PLAIN * 101, "100 files"),
    ],
    ids=range(6),
)
def test_a_bad_patch_says_what_to_fix(text, reason):
    with pytest.raises(patch.BadPatch, match=reason):
        patch.parse(text)


def applies(old, file, new):
    """False where the context fits twice, which is refused. Any other text than `new` is a failure."""
    try:
        assert patch.apply(old, file.hunks) == new
    except patch.BadPatch as fault:
        if "several places" not in str(fault):
            raise
        return False
    return True


@given(*[st.lists(st.sampled_from(AWKWARD), max_size=30)] * 2)
def test_a_difflib_diff_gives_the_new_text_or_is_refused_as_ambiguous(old, new):
    if old != new:
        (file,) = patch.parse("\n".join(difflib.unified_diff(old, new, "a/f", "b/f", lineterm="")))
        applies("".join(f"{line}\n" for line in old), file, "".join(f"{line}\n" for line in new))


def test_gits_own_diffs_give_the_new_text(tmp_path):
    chance, pairs = random.Random(1), {}
    for number in range(200):
        old = chance.choices(AWKWARD, k=chance.randrange(40))
        new = list(old)
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(new))
            new[at : at + chance.randrange(3)] = chance.choices(AWKWARD, k=chance.randrange(3))
        texts = ["\n".join(lines) + chance.choice(["\n", ""]) for lines in (old, new)]
        if texts[0] != texts[1]:
            pairs[f"ž {number}"] = texts
    for side, folder in enumerate("ab"):
        (tmp_path / folder).mkdir()
        for name, texts in pairs.items():
            (tmp_path / folder / name).write_text(texts[side], "utf-8")
    command = ["git", "diff", "--no-index", "--no-prefix", "--no-color", "--no-ext-diff", "--no-renames", "a", "b"]
    said = "\n" + subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).stdout.decode()
    files = [patch.parse(f"diff --git{part}")[0] for part in said.split("\ndiff --git")[1:]]
    assert {file.new for file in files} == set(pairs)
    assert sum(applies(pairs[file.new][0], file, pairs[file.new][1]) for file in files) > 0.95 * len(pairs)
