"""Letting decoding, inference and encoding overlap."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
DEPTH = 4  # Frames in flight between two stages, which keeps memory flat.


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """Produces the next few items in another thread."""
    iterator, end = iter(items), object()
    with ThreadPoolExecutor(1) as pool:
        coming: deque[Future[Any]] = deque(pool.submit(next, iterator, end) for _ in range(DEPTH))
        while (item := coming.popleft().result()) is not end:
            coming.append(pool.submit(next, iterator, end))
            yield item


def newest(items: Iterable[T]) -> Iterator[T]:
    """For a live source: items that arrive while the consumer is busy replace one another."""
    latest: deque[T] = deque(maxlen=1)
    changed, stop = threading.Event(), threading.Event()

    def receive() -> None:
        for item in items:
            latest.append(item)
            changed.set()
            if stop.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        receiving = pool.submit(receive)
        receiving.add_done_callback(lambda _: changed.set())
        try:
            while not receiving.done() or latest:
                if latest:
                    yield latest.popleft()
                else:
                    changed.wait()
                    changed.clear()
        finally:
            stop.set()
        receiving.result()


@contextmanager
def in_background(work: Callable[..., None]) -> Iterator[Callable[..., None]]:
    """Yields a function that queues a call of `work`. All calls end before the block does."""
    queued: deque[Future[None]] = deque()
    with ThreadPoolExecutor(1) as pool:

        def submit(*arguments: Any) -> None:
            queued.append(pool.submit(work, *arguments))
            if len(queued) > DEPTH:
                queued.popleft().result()

        yield submit
    for call in queued:
        call.result()
