"""Threads for work in NumPy, OpenCV and the decoders, which all release the interpreter's lock."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from fusion.io.console import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

BOARDS_AT_ONCE = 4
"""Each open board may hold a decoded photo and the aligner's pictures, so this bounds memory."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its waiting work after an error or Ctrl-C."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], title: str | None = None
) -> list[Result]:
    """Results in the items' order. A `title` shows a progress bar."""
    with threads(min(cores(), BOARDS_AT_ONCE)) as pool:
        results = pool.map(work, items)
        if title is None:
            return list(results)
        with progress() as bar:
            return list(bar.track(results, total=len(items), description=title))


def one_ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Future[Result]]:
    """Each item's result, while a thread is already at work on the next."""
    with threads(1) as pool:
        started: list[Future[Result]] = []
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) == 2:
                yield started.pop(0)
        yield from started
