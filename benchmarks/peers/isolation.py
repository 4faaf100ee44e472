"""A network namespace that has only loopback. The peers call outside hosts when they start."""

import fcntl
import shutil
import socket
import struct
import subprocess

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_REQUEST = struct.Struct("16sH22x")


def isolating_command():
    """The words that run a command in a new namespace, or None if this machine doesn't allow one."""
    if shutil.which("unshare"):
        for words in (["unshare", "--net"], ["unshare", "--map-root-user", "--net"]):
            if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
                return words
    return None


def is_isolated():
    return not any(_flags(name) & _UP for _, name in socket.if_nameindex() if name != "lo")


def raise_loopback():
    if not (flags := _flags("lo")) & _UP:
        _control(_SET_FLAGS, "lo", flags | _UP)


def _flags(interface):
    return _control(_GET_FLAGS, interface, 0)


def _control(operation, interface, flags):
    with socket.socket() as handle:
        return _REQUEST.unpack(fcntl.ioctl(handle, operation, _REQUEST.pack(interface.encode(), flags)))[1]
