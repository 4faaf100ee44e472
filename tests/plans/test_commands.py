import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from bot.approvals import record
from bot.approvals.rights import Actor, Person
from bot.cli.main import main
from bot.domain.chat import Address
from bot.plans import ledger
from bot.plans.folder import PlanFolder

TEXT = "# Tidy\n## Steps\n1. List.\n```sh host=web1\nls\n```\n"


@pytest.fixture
def planbot(tmp_path, database):
    def file_plans(tx):
        for slug in ("kept", "edited", "deleted"):
            plan = ledger.record(tx, folder.create(slug, TEXT), TEXT, "Tidy", author="a")
            ledger.mark_shown(tx, slug, plan.digest)
            record.approve(tx, Actor(Person("a"), Address("telegram", "1"), "en", 0, 0), plan, plan.digest)

    config = tmp_path / "config.yaml"
    config.write_text(f"workspace: {tmp_path / 'workspace'}\nstate_dir: {tmp_path / 'state'}\n")
    folder = PlanFolder(tmp_path / "workspace")
    database.blocking(file_plans)
    folder.replace("edited", TEXT + "2. More.\n")
    folder.path("deleted").unlink()
    folder.replace("By_Hand", TEXT)
    folder.replace("broken", TEXT + "```sh\n")
    return lambda *arguments: CliRunner().invoke(main, [*arguments, "--config", str(config)])


def test_the_list_sets_the_ledger_against_the_files(planbot):
    rows = json.loads(planbot("plans", "list", "--json").output)
    assert {row["slug"]: (row["state"], row["revision"], bool(row["problem"])) for row in rows} == {
        "kept": ("approved", 1, False),
        "edited": ("pending", 2, False),
        "deleted": ("approved", 1, True),
        "By_Hand": ("pending", 1, False),
        "broken": ("pending", 1, True),
    }
    assert len(planbot("plans", "list").output.splitlines()) == 5


def test_show_prints_the_file_or_the_parsed_plan(planbot):
    assert planbot("plans", "show", "by_hand.md").output == TEXT
    shown = json.loads(planbot("plans", "show", "kept", "--json").output)
    assert (shown["state"], shown["steps"]) == ("approved", [{"text": "List.", "host": "web1", "command": "ls"}])
    assert planbot("plans", "show", "missing").exit_code == 1


def test_check_prints_json_or_names_the_faulty_line(planbot, tmp_path):
    good, broken, missing = (
        planbot("plans", "check", f"{tmp_path}/workspace/plans/{slug}.md") for slug in ("kept", "broken", "deleted")
    )
    assert json.loads(good.output)["title"] == "Tidy"
    assert (broken.exit_code, missing.exit_code) == (1, 1)
    assert "Line 7" in broken.output and "No such file" in missing.output


def test_the_audit_log_is_filtered_by_plan_and_date(planbot):
    entries = [json.loads(line) for line in planbot("audit", "--plan", "kept.md").output.splitlines()]
    assert [(entry["event"], entry["person"]) for entry in entries] == [("created", "a"), ("approved", "a")]
    today = str(datetime.now(UTC).date())
    assert len(planbot("audit", "--since", "2020-01-01", "--until", today).output.splitlines()) == 6
    assert planbot("audit", "--until", "2020-01-01").output == planbot("audit", "--since", "2999-01-01").output == ""
    assert planbot("audit", "--since", "01/02/2024").exit_code == 2


def test_check_prints_findings_and_fails_on_them_only_if_strict(planbot, tmp_path):
    (flawed := tmp_path / "flawed.md").write_text(TEXT.replace("ls", "cd /srv"))
    lenient, strict = planbot("plans", "check", str(flawed)), planbot("plans", "check", "--strict", str(flawed))
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert json.loads(lenient.stdout)["title"] == "Tidy"
    assert "Step 1: cd /srv ends with this step" in lenient.stderr and strict.stderr == lenient.stderr
    assert planbot("plans", "check", "--strict", f"{tmp_path}/workspace/plans/kept.md").exit_code == 0


def test_check_knows_the_hosts_of_a_config_that_has_some(planbot, tmp_path):
    (tmp_path / "config.yaml").write_text("hosts: {WEB1: {address: 192.0.2.1}}")
    (other := tmp_path / "other.md").write_text(TEXT.replace("web1", "web2"))
    assert planbot("plans", "check", "--strict", f"{tmp_path}/workspace/plans/kept.md").exit_code == 0
    assert "no host web2" in planbot("plans", "check", "--strict", str(other)).stderr
    (tmp_path / "config.yaml").write_text("hosts: [")
    assert planbot("plans", "check", str(other)).exit_code == 0
