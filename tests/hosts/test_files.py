import os
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest

from bot.config.load import load_config
from bot.domain.problem import Problem
from tests.fakes.machines import refused
from tests.fakes.sshd import Sshd, make_key, program

anywhere = pytest.mark.parametrize("site", ["local", "ssh", "files_only", "no_sftp"], indirect=True)


def facts(path):
    found = path.stat()
    return found.st_uid, found.st_gid, found.st_mode


@anywhere
async def test_files_with_any_name_are_written_read_listed_and_deleted(site):
    host, folder = site.host, f"{site.folder.name}/new/-deep"
    names = sorted(["-n 'a' $(b) *ž\n.txt", os.fsdecode(b"caf\xe9"), ".hidden"])
    data = bytes(range(256)) * 1200
    for name in names:
        await host.write(f"{folder}/{name}", data)
    assert await host.read(f"{folder}/{names[0]}", limit=1 << 20) == data
    assert await host.read(f"{folder}/{names[2]}", limit=3, offset=257) == b"\1\2\3"
    listed = [(entry.path, entry.kind, entry.size) for entry in await host.entries(folder)]
    assert listed == [(f"{site.start}/{folder}/{name}", "file", len(data)) for name in names]
    with refused("not_empty"):
        await host.delete(folder)
    for path in [*(f"{folder}/{name}" for name in names), folder]:
        await host.delete(path)
    assert await host.stat(folder) is None


@anywhere
async def test_a_write_replaces_the_file_and_keeps_owner_mode_and_links(site):
    file, link = site.folder / "shop.ini", site.folder / "link"
    file.write_text("old")
    if os.geteuid() == 0:
        os.chown(file, 1234, 4321)
    file.chmod(0o2750)
    link.symlink_to("shop.ini")
    before = facts(file)
    with file.open() as reader:
        await site.host.write(str(link), b"new")
        assert reader.read() == "old"
    assert (file.read_text(), facts(file), link.is_symlink()) == ("new", before, True)
    assert sorted(path.name for path in site.folder.iterdir()) == ["link", "shop.ini"]

    like = replace((await site.host.stat(str(link))).access, mode=0o640)
    file.unlink()
    await site.host.write(str(link), b"back", like=like)
    assert facts(file) == (*before[:2], 0o100640)
    assert (await site.host.stat(str(link), follow=False)).target == "shop.ini"
    await site.host.delete(str(link))
    assert file.exists() and not link.is_symlink()


@anywhere
async def test_hard_links_stay_joined(site):
    (site.folder / "a").write_text("the old content")
    (site.folder / "b").hardlink_to(site.folder / "a")
    await site.host.write(f"{site.folder}/a", b"new")
    assert (site.folder / "b").read_text() == "new"


@pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
@pytest.mark.parametrize(
    ("swapped", "target"), [("work/a", "other/a"), ("work/a", "other/absent"), ("work/a", "other"), ("work", "other")]
)
@pytest.mark.parametrize("in_place", [False, True])
async def test_a_link_that_appears_after_the_check_leads_no_write_elsewhere(
    site, monkeypatch, swapped, target, in_place
):
    for name in ("work", "other"):
        (site.folder / name).mkdir()
        (site.folder / name / "a").write_text(name)
    (site.folder / "work/a").chmod(0o666)
    before, write = facts(site.folder / "other/a"), site.host._disk.write

    async def swap_and_write(*arguments):
        (link := site.folder / swapped).rename(site.folder / "moved")
        link.symlink_to(site.folder / target)
        if in_place:  # as any file with a second name is written
            os.link(link, site.folder / "second", follow_symlinks=False)
        await write(*arguments)

    monkeypatch.setattr(site.host._disk, "write", swap_and_write)
    with suppress(Problem):
        await site.host.write(f"{site.folder}/work/a", b"new")
    assert [(path.name, path.read_text(), facts(path)) for path in site.folder.glob("other/*")] == [
        ("a", "other", before)
    ]


@pytest.mark.parametrize("site", ["local"], indirect=True)
@pytest.mark.parametrize("moment", ["stat", "readlink"])  # before the file is opened, and after
async def test_a_link_that_appears_during_a_write_in_place_is_not_followed(site, monkeypatch, moment):
    file, other, program = site.folder / "a", site.folder / "other", site.folder / moment
    file.write_text("old")
    other.write_text("other")
    (site.folder / "b").hardlink_to(file)
    program.write_text(f'#!/bin/sh\n{shutil.which(moment)} "$@" && ln -sf {other} {file}\n')
    program.chmod(0o755)
    monkeypatch.setattr(os, "defpath", f"{site.folder}:{os.defpath}")
    with suppress(Problem):
        await site.host.write(str(file), b"new")
    assert file.is_symlink() and other.read_text() == "other"


@pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
async def test_extended_attributes_survive_a_write(site):
    (file := site.folder / "a").write_text("old")
    os.setxattr(file, "user.label", b"kept")
    await site.host.write(str(file), b"new")
    assert os.getxattr(file, "user.label") == b"kept"


@anywhere
async def test_what_is_no_regular_file_gets_a_clear_answer(site):
    host, folder = site.host, site.folder
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to("loop")
    for path, key in [("pipe", "not_regular"), (".", "is_folder"), ("loop", "file_failed"), ("a\0", "bad_path")]:
        with refused(key):
            await host.read(f"{folder}/{path}", limit=10)
        with refused(key):
            await host.write(f"{folder}/{path}", b"x")
    with refused("missing"):
        await host.read(f"{folder}/absent/file", limit=10)
    with refused("not_folder"):
        await host.write(f"{folder}/pipe/file", b"x")
    assert (await host.read("/proc/meminfo", limit=100_000)).startswith(b"MemTotal")


async def test_roots_files_need_sudo_and_stay_roots(tmp_path, fleet_of):
    with Sshd(tmp_path, unprivileged=True, sudo=True) as server:
        inventory = fleet_of({"web1": server.config, "modest": {**server.config, "sudo": False}})
        (folder := server.home / "etc").mkdir(mode=0o700)
        (file := folder / "shop.ini").write_text("old")
        file.chmod(0o600)
        with refused("denied"):
            await inventory.get("modest").read("etc/shop.ini", limit=10)
        host = inventory.get("web1")
        assert await host.read("etc/shop.ini", limit=10) == b"old"
        await host.write("etc/shop.ini", b"new")
        assert (file.read_text(), facts(file)) == ("new", (0, 0, 0o100600))
        assert [entry.path for entry in await host.entries("etc")] == [str(file)]
        await host.delete("etc/shop.ini")
        assert await host.stat("etc/shop.ini") is None


@pytest.mark.parametrize("files_only", [False, True])
async def test_without_sudo_a_writable_file_is_written_in_place(tmp_path, fleet_of, files_only):
    with Sshd(tmp_path, unprivileged=True, shell=program("bash")) as server:
        host = fleet_of({"web1": {**server.config, "files_only": files_only}}).get("web1")
        (server.home / "closed").mkdir(mode=0o755)
        for name, mode in [("closed/open", 0o666), ("shared", 0o666), ("roots", 0o644)]:
            (server.home / name).write_text("the old content")
            (server.home / name).chmod(mode)
        for name in ("closed/open", "shared"):
            await host.write(name, b"new")
            assert ((server.home / name).read_text(), facts(server.home / name)) == ("new", (0, 0, 0o100666))
        for name in ("roots", "closed/new"):
            with refused("denied"):
                await host.write(name, b"new")
        assert (server.home / "roots").read_text() == "the old content"
        assert not list(server.home.rglob(".planbot-*"))


async def test_a_file_that_is_a_mount_point_is_written_in_place(tmp_path, fleet_of):
    with Sshd(tmp_path, shell=program("bash")) as server:  # the mount lives in the server's own namespace
        inventory = fleet_of({"web1": server.config, "files": {**server.config, "files_only": True}})
        assert (await inventory.get("web1").run("echo old | tee a b && mount -n --bind a b", seconds=30)).ok
        for name in inventory.names:
            await inventory.get(name).write("b", name.encode())
            assert (server.home / "a").read_text() == name


@pytest.fixture
def guarded(tmp_path, own_home, plain_server, fleet_of):
    hosts = {"web1": plain_server.config, "files": {**plain_server.config, "files_only": True}}
    (tmp_path / "config.yaml").write_text(f"state_dir: state\nread_only: {{hide: [private]}}\nhosts: {hosts}\n")
    for name in (".env", "state/deep/planbot.db", "private/note", "workspace/ordinary"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("content")
    make_key(own_home / ".ssh/work")
    return fleet_of(config=load_config(tmp_path / "config.yaml"))


@pytest.mark.parametrize("name", ["", "web1", "files"])
async def test_the_bots_own_files_are_out_of_reach_by_every_name(tmp_path, guarded, plain_server, name):
    host, workspace, database = guarded.get(name), tmp_path / "workspace", tmp_path / "state/deep/planbot.db"
    (workspace / "soft").symlink_to("../state")
    (workspace / "dangling").symlink_to("../state/new")
    (workspace / "hard").hardlink_to(database)
    own = ["config.yaml", ".env", "private/note", "home/.ssh/work", "state/new", "workspace/absent/../../.env"]
    paths = [f"{tmp_path}/{path}" for path in [*own, "workspace/soft/deep/planbot.db", "workspace/hard"]]
    paths += [str(plain_server.key_file), str(plain_server.known_hosts), f"/proc/{os.getpid()}/root{database}"]
    for path in paths:
        for attempt in (host.read(path, limit=9), host.write(path, b"x"), host.stat(path), host.delete(path)):
            with refused("protected"):
                await attempt
    with database.open() as held:
        for path in (f"fd/{held.fileno()}", "environ", "mem", f"cwd/{os.path.relpath(database)}"):
            with refused("protected"):
                await host.read(f"/proc/{os.getpid()}/{path}", limit=9)
    for attempt in (host.entries(f"{workspace}/soft"), host.write(f"{workspace}/dangling", b"x")):
        with refused("protected"):
            await attempt
    assert database.read_text() == "content" and not (tmp_path / "state/new").exists()
    assert str(workspace / "hard") not in [entry.path for entry in await host.entries(str(workspace))]
    assert await host.read(f"{workspace}/ordinary", limit=9) == b"content"
    assert await host.read(f"{tmp_path}/home/.ssh/work.pub", limit=3) == b"ssh"


async def test_the_bots_files_are_known_where_a_host_sees_them_under_another_path(tmp_path, fleet_of):
    with Sshd(tmp_path, shell=program("bash")) as server:  # the mount lives in the server's own namespace
        inventory = fleet_of({"web1": server.config, "files": {**server.config, "files_only": True}})
        (tmp_path / "state/planbot.db").write_text("content")
        (tmp_path / "workspace/ordinary").write_text("other content")
        assert (await inventory.get("web1").run(f"mkdir volume && mount -n --bind {tmp_path} volume", seconds=30)).ok
        for name in inventory.names:
            with refused("protected"):
                await inventory.get(name).read("volume/state/planbot.db", limit=9)
            with refused("protected"):
                await inventory.get(name).write("volume/state/new", b"x")
            assert await inventory.get(name).read("volume/workspace/ordinary", limit=5) == b"other"
