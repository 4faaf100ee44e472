import asyncio
import signal
import socket
import subprocess
from pathlib import Path

import paramiko
import pytest

from bot.hosts.host import UnknownHostKey
from bot.hosts.ssh.route import route_to
from tests.fakes.machines import config_in, is_running, refused
from tests.fakes.sshd import Sshd, make_key, program
from tests.fakes.waiting import free_port, until


def public(key):
    return Path(f"{key}.pub").read_text().strip()


async def works(inventory, name="web1"):
    return (await inventory.get(name).run("echo hi", seconds=30)).stdout == b"hi\n"


@pytest.fixture
def knowing(tmp_path, plain_server, fleet_of):
    def make(text, server=plain_server):
        (tmp_path / "known_hosts").write_text(text)
        return fleet_of({"web1": {**server.config, "known_hosts": tmp_path / "known_hosts"}})

    return make


async def test_names(fleet_of, plain_server):
    inventory = fleet_of({"web1": {**plain_server.config, "files_only": True}})
    assert inventory.get("") is inventory.get("local") is inventory.get("localhost")
    assert inventory.get(" Web1") is inventory.get("web1") and inventory.names == ("web1",)
    assert fleet_of({"localhost": plain_server.config}).get("localhost").name == "localhost"
    with refused("unknown") as caught:
        inventory.get("web2")
    assert caught.value.phrase.values["names"] == "web1"
    with refused("files_only"):
        await works(inventory)


async def test_one_login_serves_everything_until_it_is_closed(fleet_of, plain_server):
    inventory, before = fleet_of({"web1": plain_server.config}), plain_server.logins
    assert await works(inventory) and await inventory.get("web1").stat(".") and await works(inventory)
    assert plain_server.logins == before + 1
    await inventory.fresh_login("web1")
    assert await works(inventory) and plain_server.logins == before + 2
    await inventory.close()
    assert await works(inventory) and plain_server.logins == before + 3


async def test_an_unknown_key_is_pinned_only_as_it_was_shown(knowing, plain_server, tmp_path):
    inventory, before = knowing(""), plain_server.logins
    with pytest.raises(UnknownHostKey) as caught:
        await works(inventory)
    shown = subprocess.check_output(["ssh-keygen", "-lf", f"{plain_server.host_key}.pub"], text=True).split()[1]
    assert (caught.value.host, caught.value.fingerprint) == ("web1", shown)
    with refused("other_key"):
        await inventory.trust("web1", "SHA256:another")
    assert plain_server.logins == before and not (tmp_path / "state/known_hosts").exists()
    await inventory.trust("web1", shown)
    assert await works(inventory) and await works(knowing(""))


async def test_known_hosts_is_read_as_openssh_reads_it(knowing, plain_server, tmp_path):
    name, key, other = (
        f"[127.0.0.1]:{plain_server.port}",
        public(plain_server.host_key),
        public(make_key(tmp_path / "k")),
    )
    await knowing(f"\ufeff# note\r\nbroken\r\n@cert-authority * {other}\r\na,[127.0.?.*]:* {key} x\r\n").fresh_login(
        "web1"
    )
    hashed = knowing(f"{name} {key}\n")
    subprocess.run(["ssh-keygen", "-Hf", tmp_path / "known_hosts"], check=True, capture_output=True)
    await hashed.fresh_login("web1")
    before = plain_server.logins
    for text, problem in [
        (f"*,!{name} {key}", "unknown_key"),
        (f"127.0.0.1 {key}", "unknown_key"),
        (f"{name} {other}", "changed_key"),
        (f"{name} {key}\n@revoked * {key}", "revoked_key"),
    ]:
        with refused(problem):
            await works(knowing(text))
    with refused("changed_key"):
        await knowing(f"{name} {other}").trust("web1", "any")
    assert plain_server.logins == before


async def test_certificates_and_the_known_kind_of_key_are_asked_for(knowing, tmp_path):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "ecdsa", "ecdsa")
    for principal, options, trusted in [
        ("127.0.0.1", [], True),
        ("db", [], False),
        ("127.0.0.1", ["-V-2d:-1d"], False),
    ]:
        subprocess.run(["ssh-keygen", "-qhs", authority, "-I", "a", "-n", principal, *options, key], check=True)
        with Sshd(tmp_path, extra_config=f"HostKey {key}\nHostCertificate {key}-cert.pub") as server:
            await knowing(f"* {public(key)}", server).fresh_login("web1")
            with refused("unknown_key"):
                await knowing(f"@cert-authority * {public(server.key_file)}", server).fresh_login("web1")
            if trusted:
                await knowing(f"@cert-authority * {public(authority)}", server).fresh_login("web1")
                continue
            with refused("unknown_key"):
                await knowing(f"@cert-authority * {public(authority)}", server).fresh_login("web1")


async def test_each_way_of_failing_to_log_in_has_its_own_answer(tmp_path, fleet_of, plain_server):
    stranger = {"key_file": make_key(tmp_path / "stranger")}
    with (
        Sshd(tmp_path, extra_config="PasswordAuthentication yes") as wary,
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        entries = {
            "password_wanted": {**wary.config, **stranger},
            "key_refused": {**plain_server.config, **stranger},
            "key_unusable": {**plain_server.config, "key_file": tmp_path / "absent"},
            "no_answer": {**plain_server.config, "port": mute.getsockname()[1]},
            "unreachable": {**plain_server.config, "port": free_port()},
        }
        for key, entry in entries.items():
            with refused(key):
                await works(fleet_of({"web1": entry}, limits={"connect_seconds": 1 if key == "no_answer" else 30}))
        assert "Failed password" not in wary.log_file.read_text()


async def test_a_connection_that_drops_while_logging_in_is_not_blamed_on_the_key(tmp_path, fleet_of, monkeypatch):
    offer = paramiko.Transport.auth_publickey
    with Sshd(tmp_path / "ssh") as server:
        monkeypatch.setattr(
            paramiko.Transport, "auth_publickey", lambda *key: (server.drop_connections(), offer(*key))[1]
        )
        with refused("unreachable"):
            await works(fleet_of({"web1": server.config}))


async def test_keys_with_a_passphrase_work_from_the_config_or_the_agent(tmp_path, fleet_of, monkeypatch):
    key, agent_socket = tmp_path / "locked", tmp_path / "agent"
    subprocess.run([program("ssh-keygen"), "-qt", "rsa", "-b", "2048", "-f", key, "-N", ""], check=True)
    with (
        Sshd(tmp_path) as server,
        subprocess.Popen(["ssh-agent", "-Da", agent_socket], stdout=subprocess.DEVNULL) as agent,
    ):
        try:
            await until(agent_socket.exists)
            subprocess.run(["env", f"SSH_AUTH_SOCK={agent_socket}", "ssh-add", "-q", key], check=True)
            subprocess.run(["ssh-keygen", "-qpa", "1", "-f", key, "-N", "made up"], check=True, capture_output=True)
            server.authorized_keys.write_text(public(key))
            entry = {**server.config, "key_file": key}
            await fleet_of({"web1": {**entry, "passphrase": "made up"}}).fresh_login("web1")
            for passphrase in ("", "wrong"):
                with refused("key_locked"):
                    await fleet_of({"web1": {**entry, "passphrase": passphrase}}).fresh_login("web1")
            monkeypatch.setenv("SSH_AUTH_SOCK", str(agent_socket))
            assert await works(fleet_of({"web1": {**entry, "key_file": None}}))
        finally:
            agent.kill()


async def test_an_alias_with_include_and_a_jump_host(tmp_path, own_home, fleet_of, plain_server):
    with Sshd(tmp_path) as gate:
        (own_home / ".ssh/config").write_text(
            "Match exec false\n  Port 1\nHost *\nInclude parts/*.conf\n  HostName = 127.0.0.1\n"
        )
        (own_home / ".ssh/parts").mkdir()
        for name, server, more in [("gate", gate, ""), ("web? !web2", plain_server, "ProxyJump gate # the way in")]:
            (own_home / f".ssh/parts/{name[:3]}.conf").write_text(
                f"host {name}\r\n PORT={server.port}\r\n User {server.user}\r\n"
                f' IdentityFile "{server.key_file}"\r\n{more}'
            )
        (own_home / ".ssh/known_hosts").write_text(plain_server.known_hosts.read_text())
        inventory = fleet_of({"web1": {}, "proxied": {**plain_server.config, "ssh_config": tmp_path / "proxied"}})
        with pytest.raises(UnknownHostKey) as caught:
            await works(inventory)
        assert str(gate.port) in caught.value.phrase.values["address"]
        await inventory.trust("web1", caught.value.fingerprint)
        assert await works(inventory) and gate.logins == 1
        assert gate.key_file in inventory.protected

        options = f"-F none -i {gate.key_file} -o UserKnownHostsFile={gate.known_hosts} -p {gate.port}"
        (tmp_path / "proxied").write_text(f"ProxyCommand ssh {options} -W %h:%p {gate.user}@127.0.0.1")
        assert await works(inventory, "proxied") and gate.logins == 2


def test_broken_routes_are_named(tmp_path, own_home):
    with refused("bad_jump"):
        route_to("a", config_in(tmp_path, {"a": {"jump": "b"}, "b": {"jump": "a"}}))
    route = route_to("a", config_in(tmp_path, {"a": {"jump": "u@[::1]:2200, b", "user": "me"}, "b": {"port": 7}}))
    assert [hop.key_name for hop in route] == ["[::1]:2200", "[b]:7", "a"] and route[0].user == "u"


async def test_ipv6(tmp_path, fleet_of):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with Sshd(tmp_path, address="::1") as server:
        assert await works(fleet_of({"web1": {**server.config, "address": "[::1]"}}))


async def test_more_commands_than_the_server_allows_sessions_run_at_once(tmp_path, fleet_of):
    with Sshd(tmp_path, extra_config="MaxSessions 2") as server:
        host = fleet_of({"web1": server.config}).get("web1")
        meet = "echo >> met; until [ $(wc -l < met) = 5 ]; do sleep 0.05; done"
        assert all(outcome.ok for outcome in await asyncio.gather(*(host.run(meet, seconds=60) for _ in range(5))))


@pytest.mark.parametrize("cut", [signal.SIGKILL, signal.SIGSTOP], ids=["closed", "silent"])
async def test_a_lost_connection_is_reported_and_nothing_runs_twice(tmp_path, fleet_of, cut):
    with Sshd(tmp_path) as server:
        inventory, output = fleet_of({"web1": server.config}, limits={"connect_seconds": 2}), bytearray()
        host = inventory.get("web1")
        await host.stat(".")
        running = asyncio.create_task(
            host.run("echo once >> runs; echo $$; exec sleep 100", seconds=100, sink=output.extend)
        )
        await until(lambda: output)
        server.signal_connections(cut)
        with refused("dropped"):
            await running
        assert is_running(output)
        assert await host.read("runs", limit=100) == b"once\n"
        server.drop_connections()
        assert (await host.run(f"kill {int(output)}", seconds=30)).ok


async def test_an_account_with_only_sftp_refuses_commands_and_serves_files(tmp_path, fleet_of):
    with Sshd(tmp_path, extra_config="ForceCommand internal-sftp") as server:
        host = fleet_of({"web1": server.config}).get("web1")
        with refused("no_shell"):
            await host.run("true", seconds=30)
        await host.write(f"{server.home}/a", b"x")
        assert await host.read(f"{server.home}/a", limit=9) == b"x"
