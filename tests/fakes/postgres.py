"""A real, throwaway Postgres server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.fakes.waiting import free_port


class Postgres:
    def __init__(self, *, fsync=True):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs a Postgres server (initdb)")
        self._programs = Path(found[0]).parent
        self._account = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}  # it refuses to be root
        self._names = itertools.count()
        self.port, self._fsync = free_port(), fsync

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="planbot-postgres-"))
        if self._account:
            shutil.chown(self._folder, **self._account)
        self._run("initdb", "-D", "data", "-U", "planbot", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def new_database(self, template="template1"):
        """`template` is another database's name or URL."""
        name = f"test{next(self._names)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def through_socket(self, url):
        """The same database, in reach from a network namespace too."""
        return f"postgresql://planbot@/{url.rpartition('/')[2]}?host={self._folder}&port={self.port}"

    def _url(self, name):
        return f"postgresql://planbot@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.through_socket("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._account)
