"""Run the small jobs that are waiting at the same moment as one batch."""

import asyncio
from collections.abc import Callable, Hashable, Sequence

from starlette.concurrency import run_in_threadpool

MAX_JOBS = 256


class Batcher[Job, Result]:
    """While one batch is worked on, the next gathers. No job waits on a timer."""

    def __init__(
        self,
        work: Callable[[Sequence[Job]], Sequence[Result | Exception]],
        blocks: bool = True,
    ) -> None:
        """Work that `blocks` on a database is done in a thread; other work, on the event loop."""
        self._work = work
        self._blocks = blocks
        self._waiting: dict[Hashable, list[tuple[Job, asyncio.Future[Result]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def __call__(self, key: Hashable, job: Job) -> asyncio.Future[Result]:
        """Queue a job. Only jobs with the same `key` share a batch."""
        if key not in self._waiting:
            self._waiting[key] = []
            self._tasks.add(task := asyncio.create_task(self._drain(key)))
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[key].append((job, future))
        return future

    async def _drain(self, key: Hashable) -> None:
        queue = self._waiting[key]
        while queue:
            jobs, futures = zip(*queue[:MAX_JOBS], strict=True)
            del queue[:MAX_JOBS]
            try:
                results = (
                    await run_in_threadpool(self._work, jobs) if self._blocks else self._work(jobs)
                )
            except Exception as error:
                results = [error] * len(jobs)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        del self._waiting[key]
