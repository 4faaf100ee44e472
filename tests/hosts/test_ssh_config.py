"""`ssh -G` resolves ssh_config, as seldom as it can. Without `ssh`, our own reader does."""

import shutil
import subprocess
import sys

import pytest

from bot.hosts.inventory.inventory import Inventory
from bot.hosts.ssh import openssh
from bot.hosts.ssh.route import route_to
from tests.fakes.machines import config_in, is_running, refused
from tests.fakes.sshd import _can_mount, program, require
from tests.fakes.waiting import until

CONFIGS = {
    "first value": "Host w*\nPort 1\nHost web\nPort 2\nUser me",
    "case of Host": "Host WEB\nPort 1\nHost * !Web\nPort 2",
    "final": "Match final\nPort 1\nHost web\nPort 2",
    "final by the new name": "Host real\nPort 1\nHost web\nHostName real\nMatch final all",
    "final by the lower case": "Host web\nPort 1\nMatch final all",
    "canonical": "Match canonical\nPort 1",
    "exec": 'Match exec "test %n = web"\nPort 1\nMatch !exec false\nUser me',
    "renamed": "Host web\nHostName %h.example\nMatch host *.example\nPort 1",
    "user": "Host web\nUser me\nMatch user me originalhost web,db\nPort 1",
    "include": "Host web\nInclude part\nUser me",
}


@pytest.fixture
def hop_of(tmp_path, own_home):
    program("ssh")
    return lambda name="web", **host: route_to(name, config_in(tmp_path, {name: host}))[-1]


@pytest.fixture
def file(own_home):
    return own_home / ".ssh/config"


@pytest.fixture
def processes(monkeypatch):
    started, run = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **more: started.append(command) or run(command, **more))
    return started


@pytest.mark.parametrize("name", CONFIGS)
def test_a_route_is_what_ssh_makes_of_the_config(name, hop_of, file):
    file.write_text(CONFIGS[name].replace("part", str(file.with_name("part"))))
    file.with_name("part").write_text("Port 1\nHost db\nPort 2")
    for alias in ("web", "Web", "db"):
        output = subprocess.check_output(["ssh", "-GTF", file, alias], text=True)
        theirs, hop = dict(line.split(" ", 1) for line in output.splitlines()), hop_of(alias)
        assert (hop.address.lower(), str(hop.port), hop.user) == (theirs["hostname"], theirs["port"], theirs["user"])


def test_a_fleet_starts_a_process_only_for_what_the_config_tells_apart(tmp_path, file, processes):
    config = config_in(tmp_path, {f"web{number}": {} for number in range(500)})
    for text, count in [
        ("Host *\nServerAliveInterval 5\nHost git\nUser git\nMatch host git exec true\nPort 1", 0),
        ("Host web7\nHostName seven\nHost *\nUser me\nIdentityFile ~/keys/%h", 2),
    ]:
        file.write_text(text)
        hops = [route_to(name, config)[-1] for name in [*config.hosts] * 2]
        assert len(processes) == count
    assert [(hop.address, hop.key_files[0].name) for hop in hops[6:8]] == [("web6", "web6"), ("seven", "seven")]


def test_an_edit_or_a_new_included_file_counts_at_once(hop_of, file):
    file.write_text(f"Include {file.parent}/*.conf")
    assert hop_of().port == 22
    for port in (1, 200):
        file.with_name("new.conf").write_text(f"Port {port}")
        assert hop_of().port == port


def test_what_a_command_decided_is_asked_again(hop_of, file, monkeypatch):
    monkeypatch.setattr(openssh, "_FRESH_SECONDS", 0)
    file.write_text(f'Match exec "test -e {file}.vpn"\nPort 1')
    assert hop_of().port == 22
    file.with_suffix(".vpn").touch()
    assert hop_of().port == 1


async def test_a_command_gets_no_secret_and_has_a_time_limit(tmp_path, hop_of, file, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "made up")
    file.write_text('Match exec "printenv SOME_TOKEN"\nPort 1')
    assert hop_of().port == 22
    file.write_text(f'Match exec "echo $$ > {tmp_path}/pid; exec sleep 100"')
    with refused("slow_ssh_config"):
        route_to("web", config_in(tmp_path, {"web": {}}, limits={"connect_seconds": 1}))
    await until(lambda: not is_running((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("field", ["address", "user"])
@pytest.mark.parametrize("name", ["-V", "a;b", "$(true)", "a b", "a\nb"])
def test_a_name_that_is_not_plain_reaches_no_process(hop_of, file, processes, field, name):
    file.write_text('Match exec "true %h %r"\nPort 1')
    assert getattr(hop_of(**{field: name}), field) == name and not processes


def test_only_the_owners_own_config_runs_a_command(tmp_path, hop_of, file):
    text, inside = f'Match exec "touch {tmp_path}/ran"', tmp_path / "workspace/ssh_config"
    inside.parent.mkdir()
    inside.write_text(text)
    for content, mode in [(text, 0o666), (f"Include {inside}", 0o600)]:
        file.write_text(content)
        file.chmod(mode)
        with refused("unsafe_ssh_config"):
            hop_of()
    assert not (tmp_path / "ran").exists()
    file.write_text(text)
    assert hop_of() and (tmp_path / "ran").exists()


async def test_a_key_that_a_command_may_choose_later_is_out_of_reach(tmp_path, file, fleet_of):
    (key := tmp_path / "key").touch()
    file.write_text(f"Match exec false\nIdentityFile {key}")
    assert key in fleet_of({"web": {}}).protected


def test_what_cannot_be_followed_is_named(hop_of, file):
    for text, problem, cause in [
        ("Port many", "file_failed", "line 1"),
        ('User "open', "file_failed", "line 1"),
        (f"Include {file}", "file_failed", "recursive"),
        ("ProxyCommand true\nProxyUseFdpass yes", "passed_socket", "web"),
    ]:
        file.write_text(text)
        with refused(problem) as caught:
            hop_of()
        assert cause in str(caught.value)


def test_without_ssh_our_reader_resolves_and_runs_nothing(tmp_path, hop_of, file, processes, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    file.write_text("Match exec true\nPort 1\nHost WEB\nInclude part\nMatch host web\nHostName real\nUser me")
    file.with_name("part").write_text("Port 2\nCertificateFile /c")
    hop = hop_of()
    assert (hop.place, hop.user, str(*hop.certificates), processes) == ("real:2", "me", "/c", [])
    for text in ("Include config", 'User "open'):
        file.write_text(text)
        with refused("bad_ssh_config"):
            hop_of()


def test_the_accounts_file_comes_before_the_systems(tmp_path, own_home, file):
    require(_can_mount() and shutil.which("ssh"), "root, a mount namespace and ssh")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ssh_config").write_text("Host web\nPort 1\nUser system")
    (tmp_path / "passwd").write_text(f"root:x:0:0::{own_home}:/bin/sh\n")
    file.write_text("User me")
    code = (
        "from bot.config.schema import Config; from bot.hosts.ssh.route import route_to; "
        "hop, = route_to('web', Config(hosts={'web': {}})); print(hop.user, hop.place)"
    )
    script = 'mount -n --bind "$1/etc" /etc/ssh && mount -n --bind "$1/passwd" /etc/passwd && exec "$2" -c "$3"'
    command = ["unshare", "-m", "--propagation", "private", "sh", "-c", script, "sh", tmp_path, sys.executable, code]
    assert subprocess.check_output(command, text=True) == "me web:1\n"


def test_a_hosts_own_file_still_includes_what_lies_beside_it(tmp_path, hop_of):
    (folder := tmp_path / "ssh/conf.d").mkdir(parents=True)
    (folder / "web").write_text("Host web\nPort 2222")
    (file := folder.with_name("config")).write_text("Include conf.d/*")
    assert hop_of(ssh_config=file).port == 2222


def test_a_key_that_is_named_by_its_certificate_is_protected(tmp_path, file):
    for name in ("deploy", "deploy-cert.pub"):
        (tmp_path / name).touch()
    file.write_text(f"IdentityFile {tmp_path}/deploy-cert.pub")
    assert tmp_path / "deploy" in Inventory(config_in(tmp_path, {"web": {}})).protected
