import os
import tempfile

import pytest

from bot.hosts.files.scratch import Scratch
from tests.fakes.machines import config_in, refused


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return Scratch(config_in(tmp_path, limits={"file_megabytes": 1}))


async def test_long_output_is_kept_up_to_a_limit_and_expires(scratch, fleet_of):
    host = fleet_of().get("")
    with scratch.spool() as short:
        await host.run("echo hi", seconds=30, sink=short.write)
    with scratch.spool() as spool:
        await host.run("seq 500000", seconds=30, sink=spool.write)
    assert spool.cut and 1_000_000 < (await host.stat(str(spool.path))).size <= 1 << 20 and not short.path.exists()
    scratch.expire(1)
    assert spool.path.exists()
    os.utime(spool.path, (0, 0))
    scratch.expire(1)
    assert not spool.path.exists()


def test_a_folder_that_others_could_read_is_not_used(scratch, tmp_path):
    (folder := scratch.folder).chmod(0o755)
    with refused("scratch_unsafe"):
        scratch.spool()
    folder.rmdir()
    folder.symlink_to(tmp_path)
    with refused("scratch_unsafe"):
        scratch.expire(0)


@pytest.mark.parametrize("site", ["files_only"], indirect=True)
async def test_fetching_copies_files_but_not_links_and_stays_within_limits(scratch, site):
    (site.folder / "sites").mkdir()
    (file := site.folder / "sites/shop").write_text("listen 80;")
    (site.folder / "out").symlink_to(site.start)
    answer = await scratch.fetch(site.host, str(site.folder))
    [copy] = scratch.folder.glob("*/*")
    assert str(copy) in answer and "Link not copied: out" in answer
    assert [path.name for path in copy.iterdir()] == ["sites"] and (copy / "sites/shop").read_text() == "listen 80;"
    await scratch.fetch(site.host, str(file))
    assert [path.read_text() for path in scratch.folder.glob("*/shop")] == ["listen 80;"]
    file.write_bytes(bytes(2 << 20))
    with refused("too_big"):
        await scratch.fetch(site.host, str(site.folder))
    assert len(list(scratch.folder.iterdir())) == 2
