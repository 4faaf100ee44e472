import hashlib
import os
import pwd
import threading
from contextlib import contextmanager

import pytest

from bot.hosts.files.snapshots import Snapshots
from bot.store import snapshots as store
from bot.store.database import Database
from tests.fakes.machines import config_in, refused
from tests.fakes.sshd import Sshd, program, require

anywhere = pytest.mark.parametrize("site", ["local", "ssh", "files_only", "no_sftp"], indirect=True)


@pytest.fixture
def database(tmp_path):
    database = Database(config_in(tmp_path).state_dir)
    yield database
    database.close()


@pytest.fixture
def snapshots(tmp_path, database, site):
    return Snapshots(config_in(tmp_path), database, site.inventory)


@pytest.fixture
def file(site):
    return site.folder / "shop.ini"


@pytest.fixture
def change(snapshots, site, file):
    return lambda data, scope="step", **more: snapshots.change(scope, site.host.name, str(file), data, **more)


@pytest.fixture
def daemon():
    require(os.geteuid() == 0, "root")
    return pwd.getpwnam("daemon")


def state(path):
    found = path.stat()
    return path.read_bytes(), found.st_mode & 0o7777, found.st_uid, found.st_gid


def make(path, mode=0o644):
    path.write_bytes(b"old")
    path.chmod(mode)
    return state(path)


@anywhere
@pytest.mark.parametrize("data", [b"old", b"new"])
async def test_mode_and_owner_are_set_undone_and_redone(snapshots, change, file, daemon, data):
    before, after = make(file), (data, 0o640, daemon.pw_uid, daemon.pw_gid)
    assert await change(data, mode=0o640, owner="daemon:daemon")
    assert state(file) == after and await snapshots.landed("step")
    assert (await snapshots.restore("step")).restored and state(file) == before
    assert (await snapshots.restore("step", redo=True)).restored and state(file) == after
    assert list(file.parent.iterdir()) == [file]


@anywhere
async def test_a_new_file_gets_what_is_named_and_the_usual_for_the_rest(change, file, daemon):
    await change(b"plain")
    usual = state(file)[1]
    for given, expected in [
        ({"private": True}, (0o600, 0, 0)),
        ({"private": True, "mode": 0o640}, (0o640, 0, 0)),
        ({"private": True, "owner": "daemon"}, (0o600, daemon.pw_uid, 0)),
        ({"owner": ":4321"}, (usual, 0, 4321)),
        ({"mode": 0}, (0, 0, 0)),
    ]:
        file.unlink()
        await change(b"x", **given)
        assert state(file)[1:] == expected


@pytest.mark.parametrize("site", ["local"], indirect=True)
async def test_an_old_file_keeps_its_mode_but_setuid_does_not_pass_to_a_new_owner(change, file, daemon):
    make(file, 0o4755)
    await change(b"secret", private=True)
    assert state(file)[1] == 0o4755
    await change(b"secret", owner="daemon")
    assert state(file)[1] == 0o755


@anywhere
async def test_what_is_already_so_is_not_written(snapshots, database, change, file):
    make(file)
    before = file.stat()
    assert not await change(b"old", mode=0o644, owner=str(before.st_uid), private=True)
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert not await database.do(store.of, "step")


@pytest.mark.parametrize("site", ["local"], indirect=True)
async def test_a_file_too_large_to_copy_can_be_unchanged_too(tmp_path, database, site, file):
    snapshots = Snapshots(config_in(tmp_path, limits={"snapshot_megabytes": 1}), database, site.inventory)
    file.write_bytes(data := bytes(2**20 + 1))
    assert not await snapshots.change("step", "", str(file), data)


@pytest.mark.parametrize("site", ["local"], indirect=True)
@pytest.mark.parametrize("data", [b"old", b"new"])
@pytest.mark.parametrize("landed", [True, False])
async def test_a_repeat_after_a_crash_keeps_the_first_snapshot(snapshots, database, change, file, data, landed):
    before = make(file)
    await change(data, mode=0o600)
    first = await database.do(store.of, "step")
    if not landed:
        make(file)
    assert await snapshots.landed("step") is landed
    assert await change(data, mode=0o600)
    assert state(file)[:2] == (data, 0o600) and await database.do(store.of, "step") == first
    await snapshots.restore("step")
    assert state(file) == before


@anywhere
async def test_an_unknown_owner_leaves_the_file_alone(snapshots, database, change, file):
    before = make(file)
    for owner in ["no-such-user", "root:no-such-group", "--help", "r..t", "$(echo root)", "4294967296"]:
        with refused("unknown_owner"):
            await change(b"new", owner=owner)
    assert state(file) == before and not await database.do(store.of, "step")


@pytest.mark.parametrize("site", ["local"], indirect=True)
async def test_a_snapshot_of_the_first_release_brings_back_mode_and_owner(tmp_path, snapshots, database, file, daemon):
    old, new = (hashlib.sha256(data).hexdigest() for data in (b"old", b"new"))
    (tmp_path / "state/snapshots").mkdir()
    (tmp_path / "state/snapshots" / old).write_bytes(b"old")
    info = {
        "path": str(file),
        "kind": "file",
        "size": 3,
        "mode": 0o640,
        "uid": 7,
        "gid": 8,
        "modified": 1,
        "target": "",
    }
    row = {"host": "", "path": str(file), "before": old, "after": new, "info": info, "new_folders": []}
    await database.do(store.add, "step", store.Standing.CHANGE, **row)
    file.write_bytes(b"new")
    await snapshots.restore("step")
    assert state(file) == (b"old", 0o640, 7, 8)


@contextmanager
def watching(folder):
    """Collects the files in `folder` that held the secret while they were open to other accounts."""
    exposed, done = set(), threading.Event()

    def look(place):
        for entry in os.scandir(place):
            if entry.is_dir() and entry.stat().st_mode & 0o011:
                look(entry)
            elif entry.is_file():
                with open(entry, "rb") as opened:  # noqa: PTH123
                    if opened.read(6) == b"secret" and os.fstat(opened.fileno()).st_mode & 0o044:
                        exposed.add(entry.name)

    def watch():
        while not done.is_set():
            try:
                look(folder)
            except FileNotFoundError:
                continue

    (thread := threading.Thread(target=watch)).start()
    try:
        yield exposed
    finally:
        done.set()
        thread.join()


@anywhere
@pytest.mark.parametrize("earlier", ["absent", "open", "hard link"])
async def test_a_secret_is_never_open_to_others_on_its_way(change, file, earlier):
    if earlier != "absent":
        make(file)
    if earlier == "hard link":
        file.with_name("twin").hardlink_to(file)
    with watching(file.parent) as exposed:
        await change(b"secret" * 100_000, private=True, mode=None if earlier == "absent" else 0o600)
    assert not exposed and state(file)[1] == 0o600


@pytest.mark.parametrize("sudo", [True, False])
@pytest.mark.parametrize("files_only", [True, False])
async def test_giving_a_file_away_takes_sudo(tmp_path, fleet_of, database, daemon, sudo, files_only):
    with Sshd(tmp_path, unprivileged=True, sudo=True, shell=program("bash")) as server:
        inventory = fleet_of({"web1": {**server.config, "sudo": sudo, "files_only": files_only}})
        snapshots, file = Snapshots(config_in(tmp_path), database, inventory), server.home / "shop.ini"
        make(file)
        server.give(file)
        before, changing = state(file), snapshots.change("step", "web1", "shop.ini", b"new", mode=0o600, owner="daemon")
        if sudo and not files_only:
            assert await changing and state(file) == (b"new", 0o600, daemon.pw_uid, server.gid)
            await snapshots.restore("step")
        else:
            with refused("denied"):
                await changing
        assert state(file) == before and not await database.do(store.of, "step")
        assert not list(server.home.glob(".planbot-*"))
