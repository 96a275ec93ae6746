"""Do together the small jobs that are waiting at the same moment. Nothing waits on a timer."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool

Job = TypeVar("Job")
Result = TypeVar("Result")
MOST_JOBS = 256


class Batcher(Generic[Job, Result]):
    """While one batch of a kind is worked on, the next one gathers."""

    def __init__(
        self,
        work: Callable[[Sequence[Job]], Sequence[Result | Exception]],
        blocks: bool = True,
    ) -> None:
        """Work that `blocks` on a database is done in a thread; other work, on the event loop."""
        self.work, self._blocks = work, blocks
        self._waiting: dict[Hashable, list[tuple[Job, asyncio.Future[Result]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def __call__(self, kind: Hashable, job: Job) -> asyncio.Future[Result]:
        if kind not in self._waiting:
            self._waiting[kind] = []
            self._tasks.add(task := asyncio.create_task(self._drain(kind)))
            task.add_done_callback(self._tasks.discard)
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[kind].append((job, future))
        return future

    async def _drain(self, kind: Hashable) -> None:
        queue = self._waiting[kind]
        while queue:
            jobs, futures = zip(*queue[:MOST_JOBS], strict=True)
            del queue[:MOST_JOBS]
            try:
                results = (
                    await run_in_threadpool(self.work, jobs) if self._blocks else self.work(jobs)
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
        del self._waiting[kind]
