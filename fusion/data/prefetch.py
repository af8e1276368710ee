"""Cut the next batches on other threads while the network works on this one."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import torch

from fusion.data.crops import Crops, KeptBatch
from fusion.data.resident import ResidentCrops, fits_in

GPU_THREADS = 6


class Numbered(NamedTuple):
    """A process's batch of this `number`, counted from the start of the run."""

    number: int
    crops: KeptBatch


class Prefetcher:
    """One process's training batches, in order.

    Args:
        crops: The run's batches. Process `rank` of `world` takes every `world`-th one.
        count: How many batches each process takes in the whole run.
        first: Gives the number to start from. It is asked late, once a checkpoint is loaded.
        rank: This process's place among all of them.
        world: The number of processes.
        device: Where the batches are going.
    """

    def __init__(
        self,
        crops: Crops,
        count: int,
        first: Callable[[], int],
        rank: int,
        world: int,
        device: torch.device,
    ) -> None:
        self.crops, self.count, self.first = crops, count, first
        self.rank, self.world, self.device = rank, world, device
        self.for_gpu = device.type == "cuda"
        self.waited = 0.0
        """Seconds for which training stood still for want of a batch."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Numbered]:
        source, threads = self._source(), GPU_THREADS if self.for_gpu else 1
        with ThreadPoolExecutor(threads) as pool:
            numbers = range(self.first(), self.count)
            jobs = (pool.submit(self._batch, source, number) for number in numbers)
            ahead = deque(islice(jobs, threads))
            while ahead:
                ahead.extend(islice(jobs, 1))
                start = time.perf_counter()
                batch = ahead.popleft().result()
                self.waited += time.perf_counter() - start
                yield batch

    def _source(self) -> Crops | ResidentCrops:
        if self.for_gpu and fits_in(self.crops, torch.cuda.mem_get_info(self.device)[0]):
            return ResidentCrops(self.crops, self.device)
        return self.crops

    def _batch(self, source: Crops | ResidentCrops, number: int) -> Numbered:
        batch = source[number * self.world + self.rank]
        if self.for_gpu:
            pinned = {name: v.pin_memory() if v.is_cpu else v for name, v in batch.values.items()}
            batch = KeptBatch(pinned, batch.gains, batch.labels.pin_memory())
        return Numbered(number, batch)
