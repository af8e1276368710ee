"""Finished steps of `prepare`, under keys made from all that they depend on."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import xxhash
from pydantic import BaseModel
from pydantic_core import to_json

Step = TypeVar("Step", bound=BaseModel)

HELD_BYTES = 400 * 10**6
"""Small files stay decoded from their check until they are written, up to this much in all."""
_SMALL_BYTES = 4 * 10**6


def digest(*parts: object) -> str:
    """A hash of any `parts` that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(to_json(parts, inf_nan_mode="strings"))


def digest_array(values: np.ndarray) -> str:
    """Hashes `values` in the order of memory, so that a mapped cube is never copied."""
    in_memory_order = values.transpose(np.argsort(values.strides, kind="stable")[::-1])
    content = xxhash.xxh3_128_hexdigest(
        np.ascontiguousarray(in_memory_order).reshape(-1).view("u1").data
    )
    return digest(content, values.shape, values.dtype.str)


class Journal:
    """Appends each step to a file as it finishes. A line that a kill cut short is passed over.

    Args:
        path: That file. Without one, nothing is to be written later either, so nothing is held.
        earlier: The steps that an earlier store has.
    """

    def __init__(self, path: Path | None = None, earlier: Mapping[str, Any] | None = None) -> None:
        self._path = path
        self._known = dict(earlier or {})
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None
        self._room = HELD_BYTES if path else 0
        self.used: dict[str, Any] = {}
        """The steps that this run needed, which the store keeps for the next."""
        self.held: dict[str, Any] = {}
        """What steps have decoded, by a hash of it."""

        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            try:
                self._known.update(json.loads(line))
            except ValueError:
                continue

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def add(self, key: str, value: object = None) -> None:
        """Record the step `key` as finished, with its result, `value`."""
        line = b"\n" + to_json({key: value})
        with self._lock:
            self._known[key] = value
            if self._path:
                if self._file is None:
                    self._path.parent.mkdir(exist_ok=True)
                    self._file = self._path.open("ab", buffering=0)
                self._file.write(line)

    def once(self, key: str, kind: type[Step], work: Callable[[], Step]) -> Step:
        """The result of the step `key`, a `kind` of record. `work` is done only if it is new."""
        if key in self._known:
            step = kind.model_validate(self._known[key])
        else:
            step = work()
            self.add(key, step.model_dump(mode="json"))
        self.used[key] = self._known[key]
        return step

    def hold(self, key: str, size: int, decoded: Callable[[], object]) -> None:
        """Keep what `decoded` gives under `key`, if its `size` in bytes is small and fits."""
        with self._lock:
            if size > min(self._room, _SMALL_BYTES):
                return
            self._room -= size
        self.held[key] = decoded()

    def close(self) -> None:
        """Close the file."""
        if self._file:
            self._file.close()
