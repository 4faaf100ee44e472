import asyncio
import hashlib
import os
import tracemalloc

import pytest

from bot.domain.problem import Problem
from bot.hosts.files.disk import CHUNK
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.host import ConnectionLost
from bot.store import snapshots as store
from bot.store.database import Database
from tests.fakes.machines import config_in
from tests.fakes.sshd import Sshd, program

each_way = pytest.mark.parametrize("site", ["local", "ssh", "files_only"], indirect=True)
LARGE, OLD = os.urandom(CHUNK + 70_000), os.urandom(2**20 + 1)  # both over the tests' limit for snapshots


@pytest.fixture
def database(tmp_path):
    database = Database(config_in(tmp_path).state_dir)
    yield database
    database.close()


@pytest.fixture
def snapshots_of(tmp_path, database):
    return lambda inventory: Snapshots(config_in(tmp_path, limits={"snapshot_megabytes": 1}), database, inventory)


@pytest.fixture
def snapshots(snapshots_of, site):
    return snapshots_of(site.inventory)


@pytest.fixture
def source(tmp_path):
    (file := tmp_path / "source").write_bytes(LARGE)
    file.chmod(0o600)
    return file


@pytest.fixture
def file(site):
    return site.folder / "-dump 'a'"


@pytest.fixture
def copy(snapshots, site, source, file):
    return lambda to=file, **more: snapshots.copy("step", ("", str(source)), site.host.name, str(to), **more)


def state(path):
    return hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mode & 0o7777


def holding(data, mode):
    return hashlib.sha256(data).hexdigest(), mode


def beside(file):
    return [each for each in file.parent.iterdir() if each != file]


def midway(monkeypatch, inventory, event):
    """Calls `event` once, when the first chunk of the local source has been sent."""
    local = inventory.get("")
    chunks, passes = local.chunks, []

    async def watched(place):
        passes.append(place.path)
        async for chunk in chunks(place):
            yield chunk
            if place.path.endswith("/source") and passes.count(place.path) == 2:
                passes.append(place.path)
                await event()

    monkeypatch.setattr(local, "chunks", watched)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def failure(work):
    with pytest.raises(Problem) as caught:
        await work
    return caught.value.phrase.key


@pytest.mark.parametrize(
    ("site", "large"),
    [(site, "both") for site in ("local", "ssh", "files_only", "no_sftp")] + [("ssh", "new"), ("files_only", "old")],
    indirect=["site"],
)
async def test_a_copy_of_any_size_is_undone_and_redone(tmp_path, snapshots, site, source, file, large):
    old, new = b"old" if large == "new" else OLD, b"" if large == "old" else LARGE
    source.write_bytes(new)
    file.write_bytes(old)
    file.chmod(0o640)
    (link := tmp_path / "link").symlink_to(file)
    ends = (site.host.name, str(source)), site.host.name, str(link)
    assert await snapshots.copy("step", *ends) and await snapshots.landed("step")
    assert state(file) == holding(new, 0o640) and len(beside(file)) == (old is OLD)
    assert not await snapshots.copy("again", *ends)
    assert (await snapshots.restore("step")).restored and state(file) == holding(old, 0o640)
    assert len(beside(file)) == (new is LARGE) and file.stat().st_nlink == 1
    assert (await snapshots.restore("step", redo=True)).restored and state(file) == holding(new, 0o640)
    assert all(each.stat().st_size < 2**20 for each in tmp_path.glob("state/snapshots/*"))


@each_way
async def test_a_new_file_is_as_closed_as_its_source_and_goes_with_its_folders(snapshots, copy, site):
    await copy(file := site.folder / "a/b/key")
    assert state(file) == holding(LARGE, 0o600)
    assert (await snapshots.restore("step")).restored and not (site.folder / "a").exists()
    assert (await snapshots.restore("step", redo=True)).restored and state(file) == holding(LARGE, 0o600)
    assert not beside(site.folder / "a")


@pytest.mark.parametrize("site", ["local"], indirect=True)
async def test_the_difference_shows_no_content(snapshots, copy, source, file):
    source.write_text("new key\n")
    file.write_text("the old key\n")
    await copy(mode=0o400)
    lines = (await snapshots.diff("step", str)).splitlines()[2:]
    assert lines == [f"-12 B, SHA-256 {holding(b'the old key' + bytes([10]), 0)[0]}", f"+8 B, SHA-256 {state(file)[0]}"]
    assert state(file)[1] == 0o400


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_an_edit_since_is_kept_and_a_changed_earlier_version_is_not_put_back(snapshots, copy, file):
    file.write_bytes(OLD)
    await copy()
    beside(file)[0].write_bytes(OLD[::-1])
    assert (await snapshots.restore("step")).not_revertible[0][1].key == "files.kept_lost"
    file.write_bytes(LARGE[::-1])
    assert await snapshots.landed("step") is None
    assert (await snapshots.restore("step")).kept and file.read_bytes() == LARGE[::-1] and not beside(file)


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_what_is_kept_on_the_host_expires(snapshots, database, copy, file):
    file.write_bytes(OLD)
    await copy()
    await snapshots.expire()
    assert beside(file)
    await database.do(lambda tx: tx.execute(store.snapshots.update().values(created_at=0)))
    await snapshots.expire()
    assert not beside(file) and not await database.do(store.of, "step")


@each_way
async def test_hard_links_stay_joined_where_that_is_safe(snapshots, site, copy, file):
    file.write_bytes(OLD)
    (twin := site.folder / "twin").hardlink_to(file)
    if site.inventory._config.hosts and site.inventory._config.hosts["web1"].files_only:
        assert await failure(copy()) == "files.not_in_place"
    else:
        assert await copy() and twin.read_bytes() == LARGE
        assert (await snapshots.restore("step")).restored
    assert twin.read_bytes() == OLD and twin.samefile(file)


@pytest.mark.parametrize(
    ("site", "change"),
    [("local", "unread"), ("ssh", "appended"), ("files_only", "unread"), ("local", "destination")],
    indirect=["site"],
)
async def test_a_file_that_changes_meanwhile_fails_the_copy(monkeypatch, database, site, copy, source, file, change):
    async def write():
        before = source.stat()
        with (file if change == "destination" else source).open("r+b") as opened:
            opened.seek(-4 if change == "unread" else 0, os.SEEK_END)
            opened.write(b"more")
        os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))

    file.write_bytes(b"old")
    midway(monkeypatch, site.inventory, write)
    assert await failure(copy()) == "files.changed"
    assert file.read_bytes() == b"old" + b"more" * (change == "destination") and not beside(file)


@each_way
async def test_what_is_damaged_at_the_destination_is_not_put_in_place(monkeypatch, site, copy, file):
    def drafts():
        return [each for each in site.folder.rglob("*") if each != file and each.is_file() and each.stat().st_size]

    async def damage():
        await until(drafts)
        with drafts()[0].open("r+b") as draft:
            draft.write(bytes([LARGE[0] ^ 1]))

    file.write_bytes(OLD)
    midway(monkeypatch, site.inventory, damage)
    assert await failure(copy()) == "files.damaged"
    assert file.read_bytes() == OLD and not beside(file)


@each_way
async def test_a_cancelled_copy_leaves_nothing(monkeypatch, snapshots, site, copy, file):
    async def cancel():
        await until(lambda: beside(file))
        copying.cancel()
        await asyncio.sleep(0.05)

    file.write_bytes(OLD)
    midway(monkeypatch, site.inventory, cancel)
    with pytest.raises(asyncio.CancelledError):
        await (copying := asyncio.create_task(copy()))
    await until(lambda: not beside(file))
    assert file.read_bytes() == OLD and await snapshots.landed("step") is False


@pytest.mark.parametrize("files_only", [False, True])
async def test_a_dropped_connection_and_a_full_disk(tmp_path, monkeypatch, fleet_of, snapshots_of, source, files_only):
    async def drop():
        await until(lambda: beside(file))
        server.drop_connections()

    with Sshd(tmp_path, shell=program("bash")) as server:  # the mount lives in the server's own namespace
        inventory = fleet_of({"web1": {**server.config, "files_only": files_only}, "admin": server.config})
        snapshots, file = snapshots_of(inventory), server.home / "data/dump"
        file.parent.mkdir()
        file.write_bytes(b"old")
        midway(monkeypatch, inventory, drop)
        with pytest.raises(ConnectionLost):
            await snapshots.copy("step", ("", str(source)), "web1", "data/dump")
        assert file.read_bytes() == b"old" and await snapshots.landed("step") is False
        assert await snapshots.copy("retry", ("", str(source)), "web1", "data/dump")
        assert file.read_bytes() == LARGE and not beside(file)

        admin = inventory.get("admin")
        assert (await admin.run("mount -n -t tmpfs -o size=256k none data", seconds=30)).ok
        assert await failure(snapshots.copy("full", ("", str(source)), "web1", "data/new/dump")) == "files.disk_full"
        assert not await admin.entries("data")


async def test_roots_files_are_copied_with_sudo(tmp_path, fleet_of, snapshots_of):
    with Sshd(tmp_path, unprivileged=True, sudo=True) as server:
        snapshots = snapshots_of(fleet_of({"web1": server.config, "modest": {**server.config, "sudo": False}}))
        (folder := server.home / "etc").mkdir(mode=0o700)
        (folder / "a").write_bytes(LARGE)
        (file := folder / "b").write_bytes(OLD)
        before = state(file)
        assert await failure(snapshots.copy("step", ("web1", "etc/a"), "modest", "etc/b")) == "hosts.denied"
        assert await snapshots.copy("step", ("web1", "etc/a"), "web1", "etc/b", mode=0o640, owner="7:8")
        assert (state(file), file.stat().st_uid, file.stat().st_gid) == (holding(LARGE, 0o640), 7, 8)
        assert (await snapshots.restore("step")).restored and (state(file), file.stat().st_uid) == (before, 0)


@pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
async def test_bad_ends_are_refused(tmp_path, snapshots, site, source, file):
    own, name = tmp_path / "state/planbot.db", site.host.name
    for start, end, key in [
        (own, file, "protected"),
        (source, own, "protected"),
        (tmp_path / "absent", file, "missing"),
        (site.folder, file, "is_folder"),
        (source, site.folder, "is_folder"),
        (source, f"{file}/", "is_folder"),
    ]:
        assert await failure(snapshots.copy("step", (name, str(start)), name, str(end))) == f"hosts.{key}"
    assert not list(site.folder.iterdir())


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
async def test_memory_does_not_grow_with_the_file(tmp_path, database, site, source, file):
    snapshots, name = Snapshots(config_in(tmp_path), database, site.inventory), site.host.name
    file.write_bytes(bytes(12 * CHUNK))  # within the usual limit, so it is brought here
    os.truncate(source, 12 * CHUNK)
    await site.host.stat(str(file))
    tracemalloc.start()
    try:
        await snapshots.copy("step", (name, str(source)), name, str(file))
        assert (await snapshots.restore("step")).restored
        assert tracemalloc.get_traced_memory()[1] < 10 * CHUNK
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("site", ["local"], indirect=True)
async def test_busybox_is_enough(tmp_path, monkeypatch, snapshots, copy, file):
    (programs := tmp_path / "bin").mkdir()
    for name in ("cat", "chmod", "chown", "cp", "ln", "mkdir", "mv", "rm", "sha256sum", "stat", "sync"):
        (programs / name).symlink_to(program("busybox"))
    monkeypatch.setattr("bot.hosts.files.local_disk._environment", lambda: {"PATH": str(programs)})
    file.write_bytes(OLD)
    file.chmod(0o640)
    assert await copy() and state(file) == holding(LARGE, 0o640)
    assert (await snapshots.restore("step")).restored and state(file) == holding(OLD, 0o640)


@pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
async def test_a_copy_that_is_cancelled_after_its_last_chunk_does_not_land_later(
    tmp_path, monkeypatch, site, copy, file
):
    (slow := tmp_path / "slow").write_text(f"touch {tmp_path}/verifying; sleep 0.5; exec sha256sum\n")
    monkeypatch.setattr("bot.hosts.files.shell_disk._DIGEST", f"digest() {{ sh {slow}; }}\n")
    file.write_bytes(b"old")
    copying = asyncio.create_task(copy())
    await until((tmp_path / "verifying").exists)
    copying.cancel()
    await asyncio.wait([copying])
    await until(lambda: not beside(file))
    assert file.read_bytes() == b"old"
