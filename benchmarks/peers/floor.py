"""The least that a durable DAG engine on asyncio and aiosqlite can cost: the same commits, no features.

A node is one asyncio task and one row, written when it starts and when it ends, in group commits. It
starts only once that first write, and so the ends of its parents, is durable.
"""

import asyncio
import itertools
import json
import time
from contextlib import asynccontextmanager

import aiosqlite

from benchmarks.peers import main

WRITE = (
    "INSERT INTO nodes VALUES (?,?,?,?,?,?) "
    "ON CONFLICT DO UPDATE SET state = excluded.state, ended = excluded.ended, result = excluded.result"
)


class Run:
    def __init__(self, key, children):
        self.key, self.children, self.unfinished = key, children, len(children)
        self.parents_left = [0] * len(children)
        for child in itertools.chain.from_iterable(children):
            self.parents_left[child] += 1
        self.done = asyncio.get_running_loop().create_future()


class Floor:
    def __init__(self, db):
        self.db, self.keys, self.bodies = db, itertools.count(), set()
        self.rows, self.starting, self.ending = [], [], []
        self.changed = asyncio.Event()

    def chain(self, size):
        return self.submit([[node + 1] for node in range(size - 1)] + [[]])

    def fanout(self, size):
        return self.submit([range(1, size + 1), *[[size + 1]] * size, []])

    async def runs(self, count):
        diamond = [[1, 2], [3], [3], []]
        return sum(await asyncio.gather(*(self.submit(diamond) for _ in range(count))))

    def submit(self, children):
        run = Run(next(self.keys), children)
        self.start(run, 0)
        self.changed.set()
        return run.done

    def start(self, run, node):
        self.rows.append((run.key, node, 1, time.time(), None, None))
        self.starting.append((run, node))

    async def body(self, run, node):
        self.rows.append((run.key, node, 2, 0, time.time(), json.dumps(node)))
        for child in run.children[node]:
            run.parents_left[child] -= 1
            if not run.parents_left[child]:
                self.start(run, child)
        run.unfinished -= 1
        if not run.unfinished:
            self.ending.append(run)
        self.changed.set()

    async def write(self):
        while await self.changed.wait():
            self.changed.clear()
            rows, starting, ending = self.rows, self.starting, self.ending
            self.rows, self.starting, self.ending = [], [], []
            await self.db.executemany(WRITE, rows)
            await self.db.commit()
            for run, node in starting:
                body = asyncio.create_task(self.body(run, node))
                self.bodies.add(body)
                body.add_done_callback(self.bodies.discard)
            for run in ending:
                run.done.set_result(len(run.children))


@asynccontextmanager
async def open_floor(folder):
    async with aiosqlite.connect(folder / "floor.db") as db:
        await db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE nodes (run, node, state, started, ended, result, PRIMARY KEY (run, node))"
            " WITHOUT ROWID"
        )
        floor = Floor(db)
        writer = asyncio.create_task(floor.write())
        yield floor
        writer.cancel()


if __name__ == "__main__":
    main(open_floor)
