"""Processing batches on a thread pool. Arrow, NumPy and TensorFlow release the GIL as they work."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

THREADS = min(os.process_cpu_count() or 1, 8)


def ordered_map[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int = THREADS
) -> Iterator[R]:
    """Like `map`, but on threads. Results come in the order of `items`.

    It works only about `threads` items ahead of the consumer, so memory stays flat.
    """
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
