"""A throwaway PostgreSQL server, reachable only through a socket in its own folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import quote

import psycopg


def server_programs():
    """The folder that holds initdb and postgres: on PATH, or where Debian puts them. None if there is none."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda folder: float(folder.parent.name), default=None)


class PostgresServer:
    def __init__(self, *settings):
        self._programs, self._settings = server_programs(), settings
        self.folder = Path(tempfile.mkdtemp(prefix="foldlog-pg-"))
        self._as_owner = {"cwd": self.folder}
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(self.folder, "nobody")
            self._as_owner["user"] = "nobody"

    def __enter__(self):
        options = ["--no-sync", "--auth=trust", "--username=foldlog", "--encoding=UTF8", "--locale=C"]
        command = [self._programs / "initdb", *options, "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_owner)
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        settings = ["listen_addresses=", f"unix_socket_directories={self.folder}", *self._settings]
        command = [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        with open(self.folder / "log", "ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}") from None
                time.sleep(0.02)

    def stop(self):
        """At once, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database):
        return f"postgresql://foldlog@{quote(str(self.folder), safe='')}/{database}"

    def execute(self, sql):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)
