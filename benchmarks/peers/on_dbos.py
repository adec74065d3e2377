"""DBOS, with async workflows that are started directly, since its queues poll.

It runs on SQLite, or on the PostgreSQL whose URL is a third argument. Two settings differ from its
defaults, both in its favour: four executor threads, and on SQLite WAL.
"""

import asyncio
import sqlite3
import sys
from contextlib import asynccontextmanager, closing

from dbos import DBOS

from benchmarks.peers import diamonds, main


@DBOS.step()
async def step():
    return 1


@DBOS.workflow()
async def chain(size):
    return sum([await step() for _ in range(size)])


@DBOS.workflow()
async def fanout(size):
    return await step() + sum(await asyncio.gather(*(step() for _ in range(size)))) + await step()


class Dbos:
    chain = staticmethod(chain)
    fanout = staticmethod(fanout)

    async def runs(self, count):
        return await diamonds(self, count, in_flight=50)


def sqlite_url(folder):
    file = folder.absolute() / "dbos.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    return f"sqlite:///{file}"


@asynccontextmanager
async def open_dbos(folder):
    url = sys.argv[3] if len(sys.argv) > 3 else sqlite_url(folder)
    options = {"log_level": "ERROR", "enable_otlp": False, "max_executor_threads": 4}
    DBOS(config={"name": "bench", "system_database_url": url, **options})
    DBOS.launch()
    yield Dbos()


if __name__ == "__main__":
    main(open_dbos)
