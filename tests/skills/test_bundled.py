import re

import pytest
import yaml

from bot.config.schema import Config
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import rules_for
from bot.skills.catalog import MODE_SKILLS, SkillCatalog, bundled

FOLDERS = sorted(bundled("skills").iterdir())
SERVER_SKILLS = ("disk-space", "docker-compose", "nginx-tls", "package-upgrades", "postgresql", "systemd")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_bundled_skill_keeps_the_specification_strictly(folder):
    found = re.fullmatch(r"---\n(.*?)\n---\n(.*)", (folder / "SKILL.md").read_bytes().decode(), re.DOTALL)
    fields = yaml.safe_load(found[1])
    assert set(fields) <= {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
    assert fields["name"] == folder.name
    assert re.fullmatch(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert re.fullmatch(r"[^<>]{1,1024}", fields["description"])
    assert len(fields.get("compatibility", "")) <= 500
    assert all(isinstance(part, str) for pair in fields.get("metadata", {}).items() for part in pair)
    assert 0 < len(found[2].strip().splitlines()) < 500


def test_the_shelf_has_them_all(tmp_path):
    assert set(SkillCatalog(tmp_path).skills()) == {folder.name for folder in FOLDERS} >= {*MODE_SKILLS, *SERVER_SKILLS}


@pytest.mark.parametrize("name", SERVER_SKILLS)
def test_a_server_skill_is_short_and_covers_the_whole_job(tmp_path, name):
    skill = SkillCatalog(tmp_path).skills()[name]
    assert len(skill.description) <= 90
    assert 25 <= len((skill.folder / "SKILL.md").read_text().splitlines()) <= 45
    assert re.findall(r"^## (\w+)", skill.body, re.MULTILINE) == ["Look", "Change", "Check", "Undo"]


@pytest.mark.parametrize("name", SERVER_SKILLS)
def test_what_a_skill_says_to_look_at_is_allowed_while_planning(tmp_path, name):
    blocks = re.findall(r"```sh\n(.*?)```", SkillCatalog(tmp_path).skills()[name].body, re.DOTALL)
    commands, rules = "".join(blocks).splitlines(), rules_for(Config())
    assert len(commands) >= 5
    assert [command for command in commands if not classify(command, rules).read_only] == []
