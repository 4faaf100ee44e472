"""What is "unchanged", and what only looks like it."""

import pytest

from bot.plans.format.plan import Dependency, Edit, Step, Write
from tests.runs.rig import lines, progress, sh


@pytest.mark.parametrize("host", ["", "web1"])
@pytest.mark.parametrize(
    "edits",
    [
        [("port = 80", "port = 81")],
        [("port = 80", "port = 80\ntls = on")],
        [("debug = on", "")],
        [("port = 80", "port = 81"), ("port = 81", "port = 82")],
    ],
)
async def test_a_second_run_finds_its_change_in_place_and_undo_goes_back_to_the_start(rig, remote, host, edits):
    (ini := remote / "shop.ini").write_text(original := "port = 80\ndebug = on\n")
    steps = [Step("Edit.", host, Edit(str(ini), old, new)) for old, new in edits]
    await rig.run(*steps, Step("Add.", host, Write(f"{remote}/new", "x\n")))
    changed = ini.read_text()
    await rig.start()
    run = await rig.settled()
    assert (set(progress(run)), await rig.state(), ini.read_text()) == ({"unchanged"}, "done", changed)
    await rig.undo()
    assert (ini.read_text(), lines(remote / "new"), await rig.state()) == (original, [], "undone")


@pytest.mark.parametrize(
    ("content", "old", "new"),
    [
        ("allow ann\nallow bob\nallow guest\n", "allow ann\nallow guest", "allow ann"),
        ("allow ann\n  allow guest\n", "allow guest", ""),
        ("[a]\ntls = on\n[b]\ntls=off\n", "tls = off", "tls = on"),
    ],
)
async def test_an_edit_whose_old_line_is_still_there_is_not_called_unchanged(rig, remote, content, old, new):
    (file := remote / "access").write_text(content)
    assert progress(await rig.run(Step("Edit.", "", Edit(str(file), old, new)))) == ["failed"]
    await rig.start()
    assert (progress(await rig.settled()), file.read_text()) == (["failed"], content)


async def test_a_line_like_the_removed_one_elsewhere_does_not_fail_a_second_run(rig, remote):
    (file := remote / "sites").write_text("listen 80;\nname a;\nlisten 80;\nname b;\n")
    await rig.run(Step("Edit.", "", Edit(str(file), "listen 80;\nname a;", "name a;")))
    await rig.start()
    assert (progress(await rig.settled()), file.read_text()) == (["unchanged"], "name a;\nlisten 80;\nname b;\n")


async def test_what_the_plans_commands_did_to_its_files_is_no_drift_and_a_later_edit_is(rig, remote):
    (ini := remote / "shop.ini").write_text("port = 80\nname = a\n")
    (version := remote / "version").write_text("1\n")
    edit, command = Edit(str(ini), "port = 80", "port = 81"), f"sed -i 's/= a/= b/' {ini}; echo 2 > {version}"
    await rig.run(Step("Edit.", "", edit), sh(command), dependencies=[Dependency(path=str(version))])
    await rig.start()
    assert progress(await rig.settled()) == ["unchanged", "done"]
    version.write_text("3\n")
    await rig.start()
    await rig.settled()
    assert "anyway" in await rig.choices()
