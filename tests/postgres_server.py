"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import asyncio
import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg

USER = "downwind"
PASSWORD = "hunter2-s3cret"


def find_program(name):
    """Debian keeps a server's programs off the PATH. None if it is not installed."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    return shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unprivileged():
    """Arguments for `subprocess`, since the server refuses to run as root."""
    if os.geteuid():
        return {}
    account = pwd.getpwnam("postgres")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def server_folder():
    folder = Path(tempfile.mkdtemp(prefix="downwind-postgres-", dir="/tmp"))  # a socket's path must be short
    if account := unprivileged():
        os.chown(folder, account["user"], account["group"])
    return folder


def select_from_postgres(store_url, sql):
    """Look into a store from outside. It blocks, but may be called on a loop."""

    async def select():
        session = await asyncpg.connect(store_url.replace("?schema=", "?search_path="))
        try:
            return await session.fetch(sql)
        finally:
            await session.close()

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, select()).result()


class PostgresServer:
    """A context manager. `settings` are added to the server's defaults."""

    def __init__(self, **settings):
        self.port = free_port()
        self._settings = settings

    def __enter__(self):
        self.folder = server_folder()
        self._data = self.folder / "data"
        try:
            self._run(
                *("initdb", "-D", self._data, "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync"),
                *("--auth-local=trust", "--auth-host=scram-sha-256"),
            )
            settings = {
                "listen_addresses": "127.0.0.1",
                "port": self.port,
                "unix_socket_directories": self.folder,
                **self._settings,
            }
            with open(self._data / "postgresql.conf", "a") as conf:
                conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
            self.start()
            self.psql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if (self._data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-D", self._data, "-l", self.folder / "log")

    def stop(self, mode="fast"):
        """With "immediate", as in a crash."""
        self._run("pg_ctl", "stop", "-w", "-D", self._data, "-m", mode)

    def url(self, database):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database. Its owner is an ordinary role."""
        name = f"db_{secrets.token_hex(6)}"
        self.psql(f"CREATE DATABASE {name} OWNER {USER} {options}")
        return self.url(name)

    def psql(self, sql, database="postgres"):
        """Run SQL as the superuser, and give the lines that it prints."""
        where = ("-h", self.folder, "-p", self.port, "-U", "postgres", "-d", database)
        return self._run("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *where, "-c", sql).splitlines()

    def _run(self, program, *arguments):
        command = [find_program(program), *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **unprivileged())
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
        return done.stdout
