"""Keep encoders' outputs, so that an input that comes again is not encoded again."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

MAX_BYTES = 2**29


@dataclass
class Memory:
    """What encoders were given and returned while `is_recording`."""

    is_recording: bool = True
    size: int = 0
    entries: list[tuple[nn.Module, Tensor, list[Tensor]]] = field(default_factory=list)


class _Active(threading.local):
    memory: Memory | None = None


_active = _Active()


@contextmanager
def remembering() -> Iterator[Memory]:
    """Within the block, this thread's encoders answer from memory where they can.

    Their weights must not change meanwhile.
    """
    _active.memory = Memory()
    try:
        yield _active.memory
    finally:
        _active.memory = None


def encoded(encoder: nn.Module, values: Tensor) -> list[Tensor]:
    """An encoder's pyramid, from memory if it holds the same input.

    Args:
        encoder: One modality's chain.
        values: Its input.
    """
    memory = _active.memory
    if memory is None:
        return encoder(values)
    # Copies throughout, since a layer may work in place.
    for owner, given, pyramid in memory.entries:
        if owner is encoder and torch.equal(given, values):
            return [map_.clone() for map_ in pyramid]
    if not memory.is_recording or memory.size > MAX_BYTES:
        return encoder(values)
    given, pyramid = values.clone(), encoder(values)
    memory.entries.append((encoder, given, [map_.clone() for map_ in pyramid]))
    memory.size += sum(one.nbytes for one in (given, *pyramid))
    return pyramid
