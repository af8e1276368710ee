"""Cut the next batches on other threads while the network works on this one."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import torch

from fusion.data.crops import Crops, KeptBatch
from fusion.data.resident import ResidentCrops, fits_in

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
        source, threads = self._source(), GPU_THREADS if self.for_gpu else 1
        numbers = count(self.first_step() * self.world + self.rank, self.world)
        with ThreadPoolExecutor(threads) as pool:
            ahead = deque(pool.submit(self._batch, source, next(numbers)) for _ in range(threads))
            while True:
                ahead.append(pool.submit(self._batch, source, next(numbers)))
                start = time.perf_counter()
                batch = ahead.popleft().result()
                self.waited += time.perf_counter() - start
                yield batch

    def _source(self) -> Crops | ResidentCrops:
        """Asked only once Lightning has made this process's GPU the current one."""
        if self.for_gpu and fits_in(self.crops, torch.cuda.mem_get_info()[0]):
            return ResidentCrops(self.crops, torch.device("cuda", torch.cuda.current_device()))
        return self.crops

    def _batch(self, source: Crops | ResidentCrops, number: int) -> KeptBatch:
        batch = source[number]
        if not self.for_gpu:
            return batch
        pinned = {name: v.pin_memory() if v.is_cpu else v for name, v in batch.values.items()}
        return KeptBatch(pinned, batch.gains, batch.labels.pin_memory())
