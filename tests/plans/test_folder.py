from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.domain.problem import Problem
from bot.plans.folder import PlanFolder, slugify


@pytest.fixture
def folder(tmp_path):
    folder = PlanFolder(tmp_path)
    folder.create("move-shop", "first")
    (tmp_path / "plans/My_Plan.md").write_text("ručně", "utf-16")
    (tmp_path / "private.md").write_text("private")
    (tmp_path / "plans/link.md").symlink_to(tmp_path / "private.md")
    return folder


def test_plans_made_at_once_under_one_slug_overwrite_nothing(folder):
    with ThreadPoolExecutor(4) as pool:
        slugs = list(pool.map(lambda text: folder.create("Move shop", text, {"move-shop-2"}.__contains__), "abcd"))
    assert sorted(slugs) == [f"move-shop-{number}" for number in range(3, 7)]
    assert [folder.read(slug) for slug in ("move-shop", *slugs)] == ["first", *"abcd"]
    assert folder.create("link", "x") == "link-2"


def test_replacing_keeps_the_mode_and_leaves_no_draft(folder, tmp_path):
    folder.path("move-shop").chmod(0o600)
    folder.replace("move-shop", "second")
    assert (folder.read("move-shop"), folder.path("move-shop").stat().st_mode & 0o777) == ("second", 0o600)
    assert not list(tmp_path.glob("plans/.*"))


def test_a_plan_is_found_by_slug_file_or_path_in_any_case(folder, tmp_path):
    names = [
        "my_plan",
        "MY_PLAN.MD",
        "workspace/plans/My_Plan.md",
        "./plans/my_plan.md",
        f"{tmp_path}/plans/My_Plan.md",
    ]
    assert {folder.resolve(name) for name in names} == {"My_Plan"}
    assert folder.read("My_Plan") == "ručně"


@pytest.mark.parametrize("name", ["../private", "link", "/etc/move-shop", "", "a\0b", "x" * 300, "missing"])
def test_nothing_outside_the_folder_is_reached(folder, name):
    assert folder.resolve(name) is None
    with pytest.raises(Problem):
        folder.read(name)


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "plans").touch()
    with pytest.raises(Problem, match=r"unreadable|unwritable"):
        PlanFolder(tmp_path).create("a", "text")


def test_slugs_are_short_and_plain():
    titles = ["Přesuň obchod!", "Перенос магазина", "../Łódź.md", "計画", "word " * 40]
    assert list(map(slugify, titles)) == ["presun-obchod", "perenos-magazina", "lodz", "plan", "-".join(["word"] * 12)]
