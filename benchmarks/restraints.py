"""Making one machine stand for several: a share of a core for each of our processes, and a database far away."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time

TICK_SECONDS = 0.004
BURST_SECONDS = 0.01  # of CPU that an idle process may save up


@contextlib.contextmanager
def held_to(share, pids):
    """Stop each of these children whenever it has used more than its share of a core, as a cgroup's quota would."""
    done = threading.Event()

    def hold():
        clocks = {pid: (~pid << 3) | 2 for pid in pids}  # Linux's id of a process's CPU clock
        allowed = {pid: time.clock_gettime(clock) for pid, clock in clocks.items()}
        stopped, before = set(), time.monotonic()
        try:
            while not done.wait(TICK_SECONDS):
                passed, before = time.monotonic() - before, time.monotonic()
                for pid, clock in clocks.items():
                    used = time.clock_gettime(clock)
                    allowed[pid] = min(allowed[pid] + passed * share, used + BURST_SECONDS)
                    if (used > allowed[pid]) != (pid in stopped):
                        stopped ^= {pid}
                        os.kill(pid, signal.SIGSTOP if pid in stopped else signal.SIGCONT)
        finally:
            for pid in stopped:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    holder = threading.Thread(target=hold if share < 1 else None)
    holder.start()
    try:
        yield
    finally:
        done.set()
        holder.join()


@contextlib.contextmanager
def distant(port, seconds):
    """Yields a loopback port that leads to this one, with that much added to each round trip."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", __file__, str(listener.fileno()), str(port), str(seconds)]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as proxy:
            try:
                yield listener.getsockname()[1]
            finally:
                proxy.kill()


def _relay(listener, port, seconds):
    """Threads, since asyncio's timers are rounded up to a millisecond. Only answers are delayed, by the whole time."""
    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", port))
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_pass_on, args=(client, server, 0), daemon=True).start()
        threading.Thread(target=_pass_on, args=(server, client, seconds), daemon=True).start()


def _pass_on(source, target, seconds):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            if seconds:
                time.sleep(seconds)
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    _relay(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3]))
