import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.skills.catalog import SkillCatalog
from bot.skills.skill import MAX_BYTES, MAX_FRONTMATTER, read_skill

CLEAN = "---\nname: deploy\ndescription: Ship the café's site.\n---\n\nFirst this.\n\n---\nThen that.\n"


def put(workspace, data, folder="deploy", name="SKILL.md"):
    file = workspace / "skills" / folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return file


SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "blank lines first": "\n\n" + CLEAN,
    "spaces after dashes": CLEAN.replace("---\n", "--- \t\n", 2),
    "other case": CLEAN.replace("name: deploy", "Name: Deploy").replace("description", "DESCRIPTION"),
    "quoted": CLEAN.replace("Ship the café's site.", '"Ship the café\'s site."'),
    "folded": CLEAN.replace("Ship the ", ">-\n  Ship the\n  "),
    "other keys": CLEAN.replace("name:", "version: 1.0\nallowed-tools: [Bash]\nmetadata:\n  name: other\nname:"),
    "another key is bad YAML": CLEAN.replace("name: deploy", 'hint: [a] [b]\nname: "deploy"').replace(
        "Ship the ", ">\n  Ship the\n  "
    ),
    "aliases that multiply": CLEAN.replace(
        "name:",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)) + "? *a30\nname:",
    ),
    "no-break spaces": CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_workspace_skill_reads_the_same_however_it_was_saved(tmp_path, form):
    put(tmp_path, SAVED_AS[form])
    skill = SkillCatalog(tmp_path).skills()["deploy"]
    assert (skill.description, skill.body) == ("Ship the café's site.", "First this.\n\n---\nThen that.")


@pytest.mark.parametrize("description", ["Use when: it ships", "Use when: it\n  ships"])
def test_a_published_skills_quirks_are_forgiven(tmp_path, description):
    put(tmp_path, f"---\nname: deploy\ndescription: {description}\n---", folder="deploy-main", name="skill.md")
    assert SkillCatalog(tmp_path).skills()["deploy"].description == "Use when: it ships"


def test_a_workspace_skill_overrides_a_bundled_one_until_it_is_removed(tmp_path):
    catalog, file = SkillCatalog(tmp_path), put(tmp_path, CLEAN.replace("deploy", "systemd"), folder="systemd")
    assert catalog.skills()["systemd"].body.startswith("First this.")
    file.unlink()
    assert "daemon-reload" in catalog.skills()["systemd"].body


BROKEN = {
    "empty": ("", "no_frontmatter"),
    "unclosed": ("---\nname: deploy\n", "no_frontmatter"),
    "long header": (CLEAN.replace("name:", f"note: {'x' * MAX_FRONTMATTER}\nname:"), "no_frontmatter"),
    "deep header": (CLEAN.replace("name:", f"note: {'[' * 5000}\nname:"), "no_frontmatter"),
    "no description": ("---\nname: deploy\n---\n", "bad_description"),
    "large": (CLEAN + "x" * MAX_BYTES, "too_large"),
    "other encoding": (CLEAN.encode("cp1252"), "not_utf8"),
}


@pytest.mark.parametrize("form", BROKEN)
def test_a_broken_skill_is_reported_and_skipped_until_it_is_mended(tmp_path, form):
    catalog, file = SkillCatalog(tmp_path), put(tmp_path, BROKEN[form][0])
    put(tmp_path, CLEAN.replace("deploy", "sound"), folder="sound")
    (problem,) = catalog.problems()
    assert problem.phrase.key == f"skills.{BROKEN[form][1]}"
    assert str(file) in ENGLISH.tell_plain(problem)
    assert {"deploy", "sound", "plan"} & set(catalog.skills()) == {"sound", "plan"}

    os.utime(put(tmp_path, CLEAN), (1, 1))
    assert ("deploy" in catalog.skills(), catalog.problems()) == (True, [])


@pytest.mark.parametrize(
    ("text", "description", "warning"),
    [
        (CLEAN.replace("Ship", "x" * 1050), "x" * 1023 + "…", "cut to 1024"),
        (CLEAN.replace("description", "about"), "First this.", "no valid description"),
        *(
            (CLEAN.replace("deploy", name), "Ship the café's site.", "no valid name")
            for name in ("Deploy the Site", "../deploy", "x" * 65, "")
        ),
    ],
)
def test_a_skill_that_bends_the_format_loads_with_a_warning(tmp_path, text, description, warning):
    put(tmp_path, text)
    catalog = SkillCatalog(tmp_path)
    assert catalog.skills()["deploy"].description == description
    assert warning in ENGLISH.tell_plain(*catalog.problems())


def test_a_skill_is_skipped_when_its_folder_gives_no_name_either(tmp_path):
    put(tmp_path, CLEAN.replace("deploy", "!"), folder="!")
    assert [problem.phrase.key for problem in SkillCatalog(tmp_path).problems()] == ["skills.bad_name"]


def test_bundled_skills_keep_to_the_format(tmp_path):
    assert not any(skill.warnings for skill in SkillCatalog(tmp_path).skills().values())


def test_a_bad_byte_is_named_by_its_line(tmp_path):
    put(tmp_path, CLEAN.encode("cp1252"))
    assert "(line 3)" in ENGLISH.tell_plain(*SkillCatalog(tmp_path).problems())


@given(st.lists(st.sampled_from(["name", "description", ": ", "a", "\n", "  ", *"[]{}&*!|>-'\"#?%\0\t"]), max_size=30))
def test_any_header_gives_a_skill_or_a_problem(tmp_path, pieces):
    try:
        skill = read_skill(put(tmp_path, f"---\nname: deploy\n{''.join(pieces)}\n---\nBody"))
    except Problem as problem:
        assert problem.phrase.key.startswith("skills.")
    else:
        assert skill.name and skill.description and skill.body.endswith("Body")
