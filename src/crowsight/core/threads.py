"""Work that runs ahead on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 16


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(most: int = _MOST_THREADS) -> int:
    """One a core, but no more than memory allows: each may hold as much as a decoded frame."""
    return min(core_count(), most)


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int | None = None, ahead: int | None = None
) -> Iterator[R]:
    """Like `map`, in order, but working on up to `ahead` further items, so memory stays flat on any input."""
    threads = threads or thread_count()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for future in _submitted(pool, function, items):
            pending.append(future)
            if len(pending) > (ahead or threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _submitted(pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[Future[R]]:
    """An error of `items` itself waits for its turn, behind the results before it."""
    try:
        for item in items:
            yield pool.submit(function, item)
    except Exception as error:
        failed = Future[R]()
        failed.set_exception(error)
        yield failed
