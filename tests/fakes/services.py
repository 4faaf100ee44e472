"""Web hosts with a real nginx each, a real HAProxy before them, and a client that never lets up."""

import http.client
import os
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.fakes.sshd import Sshd, program
from tests.fakes.waiting import free_port

# Stands in for systemd, which can't run in a test. A restart stays down for a dozen of the client's requests, so that
# a host which is still in the pool is sure to be asked.
SYSTEMCTL = """#!/bin/bash
cd "$(dirname "$0")/.."
echo "$1" >> var/asked
sent() { stat -c %s ../sent 2>/dev/null; }
case $1 in
reload) exec bin/nginx -s reload ;;
stop) [ ! -e var/pid ] || kill "$(cat var/pid)"; while [ -e var/pid ]; do sleep 0.01; done ;;
restart)
    [ ! -e var/pid ] || kill "$(cat var/pid)"; while [ -e var/pid ]; do sleep 0.01; done
    from=$(sent); while now=$(sent) && ((now < from + 12)); do sleep 0.01; done
    bin/nginx || exit
    until [ -s var/pid ]; do sleep 0.01; done ;;
*) exit 64 ;;
esac
"""
# The real one may put its own PATH first, and so find this machine's systemctl.
SUDO = '#!/bin/sh\nexec "$@"\n'


def page(port):
    """The body, or else the status or the error."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", "/")
        answer = connection.getresponse()
        return answer.read().decode() if answer.status == 200 else answer.status
    except (OSError, http.client.HTTPException) as error:
        return error
    finally:
        connection.close()


def _lasting_port():
    """Below the range that the system hands out, or a connection could take it while its nginx is down."""
    while True:
        port = 10_000 + free_port() % 20_000
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Site(ExitStack):
    """Each host has an sshd, a folder and a PATH of its own. `settings` is their config."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.ports, self.settings = {}, {"hosts": {}, "groups": {}}

    def host(self, name, environment=None, **variables):
        home = self.folder / name
        for part in ("bin", "etc", "var"):
            (home / part).mkdir(parents=True)
        environment = {"HOME": home, "PATH": f"{home}/bin:/usr/bin:/bin", **(environment or {})}
        setting = "SetEnv " + " ".join(f"{key}={value}" for key, value in environment.items())
        server = self.enter_context(Sshd(self.folder / "ssh", extra_config=setting))
        self.settings["hosts"][name] = server.config | {"vars": {key: str(each) for key, each in variables.items()}}
        return home

    def web(self, count, server, prepare=lambda etc: None, listen=""):
        """The group `web`. `server` is the body of nginx's server block, in which NAME stands for the host."""
        for name in (f"web{number}" for number in range(1, count + 1)):
            port = self.ports[name] = _lasting_port()
            home = self.host(name, dir=self.folder / name / "etc", port=port)
            self.settings["groups"].setdefault("web", []).append(name)
            kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            lines = ["user root;" * (os.geteuid() == 0), f"pid {home}/var/pid; error_log {home}/var/errors;"]
            lines += ["events {} # žluťoučký", "http { access_log off;"]
            lines += [f"{kind}_temp_path {home}/var;" for kind in kinds]
            lines += [f"server {{ listen 127.0.0.1:{port} {listen};", server.replace("NAME", name), "} }"]
            (home / "etc/nginx.conf").write_bytes("\r\n".join(lines).encode())
            nginx = f'#!/bin/sh\nexec {program("nginx")} -e stderr -c {home}/etc/nginx.conf "$@"\n'
            for script, text in {"nginx": nginx, "systemctl": SYSTEMCTL, "sudo": SUDO}.items():
                (home / "bin" / script).write_text(text)
                (home / "bin" / script).chmod(0o755)
            prepare(home / "etc")
            self.callback(subprocess.run, [home / "bin/systemctl", "stop"], timeout=30)
            subprocess.run([home / "bin/systemctl", "restart"], check=True, timeout=30)
            (home / "var/asked").write_text("")

    def proxy(self):
        """On lb1. It has no health checks and tries nothing twice, so only a drain keeps requests from a dead host."""
        home = self.host("lb1")
        program("socat")
        self.socket = home / "admin"
        front, stats = (self.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        self.front, self.stats = front.getsockname()[1], f"http://127.0.0.1:{stats.getsockname()[1]}/stats"
        (home / "etc/haproxy.cfg").write_text(
            f"global\n maxconn 50\n nbthread 1\n stats socket unix@{self.socket} level admin\n"
            "defaults\n mode http\n retries 0\n option http-server-close\n"
            " timeout connect 30s\n timeout client 30s\n timeout server 30s\n"
            f"frontend stats\n bind fd@{stats.fileno()}\n stats uri /stats\n"
            f"listen web\n bind fd@{front.fileno()}\n balance roundrobin\n"
            + "".join(f" server {name} 127.0.0.1:{port}\n" for name, port in self.ports.items())
        )
        command = [program("haproxy"), "-db", "-q", "-f", home / "etc/haproxy.cfg"]
        self.callback(self.enter_context(subprocess.Popen(command, pass_fds=(front.fileno(), stats.fileno()))).kill)
        assert isinstance(page(self.front), str)

    def client(self):
        """From now on, each request that fails is added to `failures`."""
        self.failures, sent, over = [], self.folder / "sent", threading.Event()

        def ask():
            with sent.open("ab", buffering=0) as tally:
                while not over.wait(0.005):
                    if not isinstance(answer := page(self.front), str):
                        self.failures.append(answer)
                    tally.write(b".")
            sent.unlink()

        sent.touch()
        (thread := threading.Thread(target=ask)).start()
        self.callback(thread.join)
        self.callback(over.set)

    def pool(self):
        """What the proxy serves, asked until each host in its pool has had a turn."""
        return {page(self.front) for _ in range(20 * len(self.ports))}

    def pages(self):
        return [page(port) for port in self.ports.values()]

    def asked(self):
        """What each web host's systemctl was told to do."""
        return [(self.folder / name / "var/asked").read_text().split() for name in self.ports]

    def files(self):
        """Everything in the hosts' `etc` folders, with its mode."""
        return {
            path: (path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes(), path.lstat().st_mode)
            for path in self.folder.glob("*/etc/**/*")
        }
