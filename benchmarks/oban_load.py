"""Runs in oban's own environment. Prints the seconds from first insert to last acknowledgement, each run."""

import asyncio
import sys
import time

import uvloop
from oban import Job, Oban, schema, worker

_CONCURRENCY = 500
_INSERT = 1000
_UNFINISHED = "SELECT EXISTS (SELECT FROM oban_jobs WHERE state IN ('available', 'executing'))"
_COMPLETED = "SELECT count(*) FROM oban_jobs WHERE state = 'completed'"


@worker(queue="default")
class Nothing:
    async def process(self, job: Job) -> None:
        pass


async def main(address: str, count: int, runs: int) -> None:
    async def ask(query: str) -> int:
        async with pool.connection() as connection:
            return (await (await connection.execute(query)).fetchone())[0]

    pool = await Oban.create_pool(address)
    await schema.install(pool)
    async with Oban(pool=pool, queues={"default": _CONCURRENCY}) as oban:
        for run in range(1, runs + 1):
            start = time.perf_counter()
            for first in range(0, count, _INSERT):
                items = range(first, min(count, first + _INSERT))
                await oban.enqueue_many([Nothing.new({"item": item}) for item in items])
            while await ask(_UNFINISHED):
                await asyncio.sleep(0.05)
            print(time.perf_counter() - start)
            if await ask(_COMPLETED) != run * count:
                raise AssertionError("some jobs did not complete")
    await pool.close()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
