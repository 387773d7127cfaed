"""Run a decoder in a background thread, a bounded number of items ahead of its consumer."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

PREFETCH_BATCH_COUNT = 2


def prefetch_in_thread[T](items: Generator[T], batch_size: int) -> Iterator[T]:
    """Yield the items of `items` and raise its errors, running it in a thread. Batching reduces context switches."""

    def read_batch() -> tuple[list[T], Exception | None]:
        batch: list[T] = []
        try:
            batch.extend(islice(items, batch_size))
        except Exception as error:
            return batch, error
        return batch, None

    executor = ThreadPoolExecutor(1, "decode")
    try:
        pending = deque(executor.submit(read_batch) for _ in range(PREFETCH_BATCH_COUNT))
        while True:
            batch, error = pending.popleft().result()
            pending.append(executor.submit(read_batch))
            yield from batch
            if error:
                raise error
            if len(batch) < batch_size:
                return
    finally:
        executor.shutdown(cancel_futures=True)
        items.close()
