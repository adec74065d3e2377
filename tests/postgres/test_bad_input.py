"""Whatever is wrong, the error says so, and never shows the password."""

import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree

import pytest

from downwind import DAG, DownwindError, Engine, InvalidInput, task
from postgres_server import PASSWORD, USER, find_program, free_port, server_folder, unprivileged
from support import downwind

with DAG("dag") as dag:

    @task
    async def answer():
        return 42

    answer()


async def refusal(url):
    with pytest.raises(DownwindError) as caught:
        async with Engine(url):
            pass
    shown = "".join(traceback.format_exception(caught.value))
    assert not any(part in shown for part in PASSWORD.split("-"))
    return str(caught.value)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://me:hunter2/s3cret@127.0.0.1/db", "write @ as %40"),
        ("postgresql://me:hunter2@s3cret@127.0.0.1/db", "write @ as %40"),
        ("postgresql://me:hunter2#s3cret@127.0.0.1/db", "write @ as %40"),
        ("postgresql://me:hunter2?s3cret@127.0.0.1/db", "write @ as %40"),
        ("postgresql://me:hunter2[s3cret]@127.0.0.1/db", "write @ as %40"),
        ("postgresql://me:hunter2/db", "its port is not valid"),
        ("postgresql://me:hunter2@127.0.0.1:99999/db", "its port is not valid"),
        ("postgresql://127.0.0.1/db?password=hunter2&s3cret", "cannot be parsed"),
        ("postgresql://me:hunter2@127.0.0.1/db?schema=a;b", "its schema must be"),
        ("postgresql://me:hunter2@127.0.0.1/db?search_path=a", "?schema=NAME"),
        ("postgresql://me:hunter2@127.0.0.1/db?lease_seconds=0", "from 1 to 3600"),
        ("postgresql+asyncpg://me:hunter2@127.0.0.1/db", "postgresql"),
        ("postgresql:/me:hunter2@127.0.0.1/db", "is not a URL"),
        (Path("postgresql://me:hunter2@127.0.0.1/db"), "is not a URL"),
        ("me:hunter2@127.0.0.1/db", "is not a URL"),
        ("host=127.0.0.1 password=hunter2", "is not a URL"),
    ],
)
def test_a_bad_url_is_refused_before_anything_is_opened(url, message):
    with pytest.raises(InvalidInput) as caught:
        Engine(url)
    shown = "".join(traceback.format_exception(caught.value))
    assert message in shown
    assert "hunter2" not in shown
    assert "s3cret" not in shown


async def test_what_the_server_refuses_is_explained(postgres, db):
    assert "Check the user and the password" in await refusal(db.replace(PASSWORD, f"{PASSWORD}x"))
    assert "Create the database first" in await refusal(postgres.url("absent"))
    assert "server is running" in await refusal(db.replace(f":{postgres.port}/", f":{free_port()}/"))
    assert "Remove that option" in await refusal(f"{db}&colour=red")
    assert "sslmode" in await refusal(f"{db}&sslmode=perhaps")
    assert "needs CREATE" in await refusal(postgres.url("postgres"))
    assert "read-only" in await refusal(f"{db}&default_transaction_read_only=on")
    assert "UTF8" in await refusal(postgres.new_database("ENCODING LATIN1 TEMPLATE template0"))


async def test_the_tables_of_another_program_are_left_alone(postgres, postgres_url):
    database = postgres_url.rpartition("/")[2]
    postgres.psql("CREATE TABLE runs (distance int); INSERT INTO runs VALUES (5)", database)
    assert "some other program" in await refusal(f"{postgres_url}?schema=public")
    async with Engine(postgres_url.replace("postgresql:", "postgres:"), dag) as engine:
        assert await (await engine.trigger(dag)).result("answer") == 42
    assert postgres.psql("SELECT * FROM runs", database) == ["5"]


def test_a_missing_extra_names_the_install_command():
    program = "import sys; sys.modules['asyncpg'] = None; from downwind.cli import main; main()"
    command = [sys.executable, "-c", program, "runs", "list", "--db", "postgresql://me:hunter2@127.0.0.1/db"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[postgres]"' in done.stderr
    assert "hunter2" not in done.stderr


async def test_backups_are_left_to_the_servers_own_tools(db, start, tmp_path):
    engine = await start()
    for call in (engine.backup(tmp_path / "copy.db"), engine.check_integrity()):
        with pytest.raises(InvalidInput, match="pg_dump"):
            await call
    await engine.__aexit__()
    async with Engine(tmp_path / "file.db"):
        pass
    done = downwind("restore", tmp_path / "file.db", "--db", db, cwd=tmp_path)
    assert (done.returncode, "pg_restore" in done.stderr, PASSWORD in done.stderr) == (2, True, False)


@contextmanager
def pgbouncer(postgres, settings):
    """Gives its port."""
    if not (program := find_program("pgbouncer")):
        pytest.skip("PgBouncer is not installed (on Debian: apt-get install pgbouncer).")
    folder, port = server_folder(), free_port()
    (folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
    (folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
        f"log_connections = 0\nlog_disconnections = 0\n{settings}\n"
    )
    command = [program, "pool.ini"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **unprivileged()) as pooler:
        try:
            assert any("process up" in line for line in pooler.stderr)
            yield port
        finally:
            pooler.kill()
            rmtree(folder)


@pytest.mark.parametrize(
    "settings",
    [
        "pool_mode = transaction",
        "pool_mode = transaction\ndefault_pool_size = 1",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 5",
        "pool_mode = statement",
    ],
)
async def test_a_pooler_that_cannot_hold_the_lock_is_refused(postgres, db, settings):
    with pgbouncer(postgres, settings) as port:
        for _ in range(2):
            assert "session mode" in await refusal(db.replace(f":{postgres.port}/", f":{port}/"))


async def test_a_pooler_in_session_mode_works(postgres, db):
    with pgbouncer(postgres, "pool_mode = session") as port:
        url = db.replace(f":{postgres.port}/", f":{port}/")
        async with Engine(url, dag), Engine(url, dag) as follower:
            assert await (await follower.trigger(dag)).result("answer") == 42
