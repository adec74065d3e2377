"""DBOS on SQLite, with async workflows that are started directly, since its queues poll.

Two settings differ from its defaults, both in its favour: WAL, and four executor threads.
"""

import asyncio
import sqlite3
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


@asynccontextmanager
async def open_dbos(folder):
    file = folder.absolute() / "dbos.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    options = {"log_level": "ERROR", "enable_otlp": False, "max_executor_threads": 4}
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{file}", **options})
    DBOS.launch()
    yield Dbos()


if __name__ == "__main__":
    main(open_dbos)
