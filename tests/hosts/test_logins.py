"""Each kind of login, set up on a real sshd and tried by both `ssh` and planbot."""

import asyncio
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from bot.i18n.texts import Texts
from tests.fakes.machines import refused
from tests.fakes.sshd import Sshd, program
from tests.fakes.waiting import until

# The words of a row's `setup`, which runs in ~/.ssh.
VERBS = """set -e
key() { name=$1; shift; ssh-keygen -q -a 1 -N '' -C '' -t ed25519 -f "$name" "$@"; }
rsa() { name=$1; shift; key "$name" -t rsa -b 2048 "$@"; }
lock() { name=$1; shift; ssh-keygen -q -p -a 1 -N 'made up' -f "$name" "$@"; }
allow() { cat "$1.pub" >> "$AUTHORIZED"; }
sign() {
    signed=$1; shift; key ca; echo "cert-authority $(cat ca.pub)" >> "$AUTHORIZED"
    ssh-keygen -q -s ca -I test -n "$ACCOUNT" "$@" "$signed.pub"
}
hold() { ssh-add -q "$@"; }
crowd() { for n in $(seq "$1"); do key "wrong$n"; hold "wrong$n"; done; }
confirm() { printf '#!/bin/sh\\n%s\\n' "$1" > askpass; chmod +x askpass; }
"""
KEY, NAMED = "key k; allow k", "IdentityFile ~/.ssh/k"
ONLY = f"{NAMED}\nIdentitiesOnly yes"


@dataclass
class Row:
    setup: str = KEY
    client: str = NAMED  # ssh_config for the host `box`
    server: str = ""
    passphrase: str = ""
    problem: str = ""  # planbot's, where it doesn't log in
    way_out: str = ""  # in its text, where `ssh` logs in all the same


LOGINS = {
    "ed25519": Row(),
    "ecdsa": Row("key k -t ecdsa -b 521; allow k"),
    "rsa": Row("rsa k; allow k"),
    "rsa in pem": Row("rsa k -m PEM; allow k"),
    "rsa in pkcs8": Row("rsa k -m PKCS8; allow k"),
    "ecdsa in pkcs8": Row("key k -t ecdsa -m PKCS8; allow k"),
    "locked": Row(f"{KEY}; lock k", passphrase="made up"),
    "locked pkcs8": Row("key k -t ecdsa; allow k; lock k -m PKCS8", passphrase="made up"),
    "locked with gcm": Row(f"{KEY}; lock k -Z aes256-gcm@openssh.com", passphrase="made up"),
    "path with a space and tokens": Row('key "a $(id -u)"; allow "a $(id -u)"', 'IdentityFile "~/.ssh/a %i"'),
    "certificate beside its key": Row("key k; sign k"),
    "rsa certificate beside its key": Row("rsa k; sign k"),
    "expired certificate beside a good key": Row(f"{KEY}; sign k -V -2d:-1d"),
    "CertificateFile": Row("key k; sign k; mv k-cert.pub c", f"{NAMED}\nCertificateFile ~/.ssh/c"),
    "CertificateFile for the agent's key": Row("key k; hold k; sign k; rm k", "CertificateFile ~/.ssh/k-cert.pub"),
    "certificate beside a locked key in the agent": Row("key k; hold k; sign k; lock k", ONLY),
    "agent": Row(f"{KEY}; hold k; rm k", ""),
    "rsa in the agent": Row("rsa k; allow k; hold k; rm k", ""),
    "certificate in the agent": Row("key k; sign k; hold k; rm k*", ""),
    "rsa certificate in the agent": Row("rsa k; sign k; hold k; rm k*", ""),
    "public key names the agent's": Row(f"crowd 3; {KEY}; hold k; rm k", f"{NAMED}.pub\nIdentitiesOnly yes"),
    "locked key without its .pub": Row(f"{KEY}; hold k; lock k; rm k.pub", ONLY),
    "keys in files and the agent": Row(
        f"crowd 2; {KEY}; hold k; rm k", "IdentityFile ~/.ssh/wrong1\nIdentityFile ~/.ssh/wrong2", "MaxAuthTries 3"
    ),
    "wrong files before the agent's key": Row(
        f"key a; key b; key c; {KEY}; hold k", "\n".join(f"IdentityFile ~/.ssh/{n}" for n in "abc"), "MaxAuthTries 3"
    ),
    "slow confirmation": Row(f"{KEY}; hold -c k; rm k; confirm 'mkdir asked && sleep 10.5; true'", ""),
    "one confirmation declined": Row(f"key a; hold -c a; confirm false; {KEY}; hold k; rm k", ""),
    "two keys required": Row(
        f"{KEY}; key a; allow a", f"{NAMED}\nIdentityFile ~/.ssh/a", "AuthenticationMethods publickey,publickey"
    ),
    "only curve25519-sha256": Row(server="KexAlgorithms curve25519-sha256"),
    "only gcm": Row(server="Ciphers aes256-gcm@openssh.com"),
    "BindAddress": Row(
        """key k; echo "from=\\"127.0.0.9\\" $(cat k.pub)" > "$AUTHORIZED" """, f"{NAMED}\nBindAddress 127.0.0.9"
    ),
    "ProxyJump": Row(client=f"ProxyJump gate\nHost gate\nHostName 127.0.0.1\nHost *\n{NAMED}"),
    "ProxyCommand": Row(client=f"ProxyCommand ssh -F ~/.ssh/config -W %h:%p 127.0.0.1\nHost *\n{NAMED}"),
    "Match final": Row(client=f"Match final host 127.0.0.1\n{NAMED}"),
    "Match exec": Row(client=f"Match exec false\nPort 1\nMatch exec true\n{NAMED}"),
    "Match exec makes the certificate": Row(
        "key k; sign k; mv k-cert.pub new", f'{NAMED}\nMatch exec "cp ~/.ssh/new ~/.ssh/k-cert.pub"'
    ),
    "Host in another case": Row(client=f"{NAMED}\nHost BOX\nPort 1"),
    # Neither logs in.
    "unknown key": Row("key k", problem="key_refused"),
    "expired certificate": Row("key k; sign k -V -2d:-1d", problem="key_refused"),
    "no passphrase": Row(f"{KEY}; lock k", problem="key_locked"),
    "IdentitiesOnly leaves the agent out": Row("key k; key a; allow a; hold a", ONLY, problem="key_refused"),
    "confirmation declined": Row(f"{KEY}; hold -c k; rm k; confirm false", "", problem="agent_refused"),
    "too many keys": Row(f"crowd 6; {KEY}; hold k; rm k", "", "MaxAuthTries 3", problem="too_many_keys"),
    # Only `ssh` does: paramiko can't.
    "only sntrup761": Row(
        server="KexAlgorithms sntrup761x25519-sha512@openssh.com", problem="no_algorithm", way_out="KexAlgorithms"
    ),
    "only chacha20": Row(server="Ciphers chacha20-poly1305@openssh.com", problem="no_algorithm", way_out="aes256-gcm"),
    "only umac": Row(
        server="Ciphers aes256-ctr\nMACs umac-128-etm@openssh.com", problem="no_algorithm", way_out="hmac-sha2-256"
    ),
    "locked with chacha20": Row(
        f"{KEY}; lock k -Z chacha20-poly1305@openssh.com",
        passphrase="made up",
        problem="key_needs_agent",
        way_out="ssh-add",
    ),
}


@pytest.fixture(scope="module")
def server_with(tmp_path_factory):
    servers = {}
    with ExitStack() as stack:

        def get(settings):
            if settings not in servers:
                servers[settings] = stack.enter_context(Sshd(tmp_path_factory.mktemp("sshd"), extra_config=settings))
            servers[settings].authorized_keys.write_text("")
            return servers[settings]

        yield get


@pytest.fixture
async def folder(own_home, monkeypatch, tmp_path_factory):
    """~/.ssh, with an empty agent that has `askpass` there confirm for it."""
    folder, socket = own_home / ".ssh", tmp_path_factory.mktemp("agent") / "socket"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    monkeypatch.setenv("SSH_ASKPASS", str(folder / "askpass"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    (folder / "askpass").write_text("#!/bin/sh\necho made up\n")
    (folder / "askpass").chmod(0o700)
    with subprocess.Popen([program("ssh-agent"), "-Da", socket], cwd=folder, stdout=subprocess.DEVNULL) as agent:
        try:
            await until(socket.exists)
            yield folder
        finally:
            agent.kill()


@pytest.mark.parametrize("name", LOGINS)
@pytest.mark.sampled(one_in=3)
async def test_planbot_logs_in_where_ssh_does(name, server_with, folder, fleet_of):
    row = LOGINS[name]
    server = server_with(row.server)
    facts = {"AUTHORIZED": str(server.authorized_keys), "ACCOUNT": server.user}
    subprocess.run(["sh", "-c", VERBS + row.setup], cwd=folder, env=os.environ | facts, check=True)
    # `ssh` finds ~ and its default keys without $HOME, and they must not be the real ones.
    client = row.client.replace("~/.ssh", str(folder))
    Path(folder, "config").write_text(
        f"Host box\nHostName 127.0.0.1\nUser {server.user}\n{client}\nHost *\nPort {server.port}\n"
        f"IdentityFile {folder}/absent\nUserKnownHostsFile {server.known_hosts}\nGlobalKnownHostsFile none\n"
    )
    inventory = fleet_of({"box": {"passphrase": row.passphrase}}, limits={"connect_seconds": 8})
    if row.problem:
        with refused(row.problem) as caught:
            await inventory.fresh_login("box")
        assert row.way_out in str(Texts("en").tell(caught.value))
    else:
        await inventory.fresh_login("box")

    command = [program("ssh"), "-nF", folder / "config", "-o", f"BatchMode={'no' if row.passphrase else 'yes'}"]
    done = await asyncio.to_thread(subprocess.run, [*command, "box", "true"], capture_output=True, timeout=30)
    assert (done.returncode == 0) == (not row.problem or bool(row.way_out)), done.stderr
