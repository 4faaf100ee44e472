import os
import subprocess

import pytest

from bot.domain.package_data import data_script

SS = """State Recv-Q Send-Q Local Address:Port Peer Address:Port
LISTEN 0 128 127.0.0.1:5432 0.0.0.0:*
LISTEN 0 128 [::1]:5432 [::]:*
LISTEN 0 128 127.0.0.53%lo:53 0.0.0.0:*
LISTEN 0 128 127.0.0.1:443 0.0.0.0:*
LISTEN 0 128 *:443 *:*
LISTEN 0 128 [::]:22 [::]:*
"""
NETSTAT = (
    "tcp4 0 0 *.22 *.* LISTEN\ntcp4 0 0 10.0.0.1.22 10.0.0.2.5 ESTABLISHED\nunix 2 [ ACC ] STREAM LISTENING 7 /a\n"
)
MANY = "".join(f"LISTEN 0 128 *:{port} *:*\n" for port in range(1, 99))


@pytest.mark.parametrize(
    ("outputs", "ports"),
    [
        ({"ss": SS}, " 22 53(lo) 443 5432(lo)"),
        ({"netstat": NETSTAT}, " 22"),
        ({"ss": MANY}, " 1 2 3 4 5 6 7 8 9 10 11 12 ..."),
        ({}, ""),
    ],
)
def test_the_survey_names_the_listening_ports(tmp_path, outputs, ports):
    for name in ("ss", "netstat"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{outputs[name]}'" if name in outputs else "#!/bin/sh\nexit 127")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    facts = subprocess.check_output(["sh", "-c", data_script("agent/survey.sh")], env=env, text=True)
    assert facts.partition("; listens on TCP")[2] == ports
