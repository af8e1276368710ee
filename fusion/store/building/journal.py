"""Finished steps of `prepare`, under keys made from all that they depend on."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash
from pydantic import BaseModel
from pydantic_core import to_json

Step = TypeVar("Step", bound=BaseModel)


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(to_json(parts, inf_nan_mode="strings"))


def digest_array(values: np.ndarray) -> str:
    """Hashes in the order of memory, so that a mapped cube is read once and never copied."""
    in_memory_order = values.transpose(np.argsort(values.strides, kind="stable")[::-1])
    content = xxhash.xxh3_128_hexdigest(
        np.ascontiguousarray(in_memory_order).reshape(-1).view("u1").data
    )
    return digest(content, values.shape, values.dtype.str)


class Journal:
    """Appends each step to a file as it finishes. A line that a kill cut short is passed over."""

    def __init__(self, path: Path | None = None, earlier: Mapping[str, Any] | None = None) -> None:
        self._path = path
        self._known = dict(earlier or {})
        self._lock = threading.Lock()
        self.used: dict[str, Any] = {}
        """The steps that this run needed, which the store keeps for the next."""

        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            try:
                self._known.update(json.loads(line))
            except ValueError:
                continue

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def add(self, key: str, value: object = None) -> None:
        with self._lock:
            self._known[key] = value
            if self._path:
                self._path.parent.mkdir(exist_ok=True)
                with self._path.open("a") as file:
                    file.write("\n" + json.dumps({key: value}))

    def once(self, key: str, kind: type[Step], work: Callable[[], Step]) -> Step:
        if key not in self._known:
            self.add(key, work().model_dump(mode="json"))
        self.used[key] = self._known[key]
        return kind.model_validate(self._known[key])
