"""Cut the next batches on other threads while the network works on this one."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from fusion.data.crops import Crops, KeptBatch

GPU_THREADS = 6


class Feed:
    """An endless iterable of batches. Process `rank` of `world` takes every `world`-th one."""

    def __init__(
        self, crops: Crops, first_step: Callable[[], int], rank: int, world: int, for_gpu: bool
    ) -> None:
        self.crops, self.first_step = crops, first_step
        self.rank, self.world, self.for_gpu = rank, world, for_gpu
        self.waited = 0.0

    def __iter__(self) -> Iterator[KeptBatch]:
        threads = GPU_THREADS if self.for_gpu else 1
        steps = count(self.first_step())
        with ThreadPoolExecutor(threads) as pool:
            ahead = deque(pool.submit(self._batch, next(steps)) for _ in range(threads))
            while True:
                ahead.append(pool.submit(self._batch, next(steps)))
                start = time.perf_counter()
                batch = ahead.popleft().result()
                self.waited += time.perf_counter() - start
                yield batch

    def _batch(self, step: int) -> KeptBatch:
        batch = self.crops[step * self.world + self.rank]
        if not self.for_gpu:
            return batch
        pinned = {name: values.pin_memory() for name, values in batch.values.items()}
        return KeptBatch(pinned, batch.gains, batch.labels.pin_memory())
