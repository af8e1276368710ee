"""Recognise a raster's values again, in another file."""

import numpy as np
import xxhash

from fusion.store.building.journal import digest

WHOLE_UP_TO = 1 << 22
"""Up to this many values are hashed in order. Of more, some lines are, and all are summed."""

_BLOCK_BYTES = 1 << 18


def fingerprints_of(values: np.ndarray) -> tuple[str, str]:
    """Two hashes of (lines, samples, bands) `values`, for which a mapped cube is read only once.

    The first is of the bytes as they lie. The second is the same in any interleave and byte order.
    """
    in_memory_order = values.transpose(np.argsort(values.strides, kind="stable")[::-1])
    is_small = values.size <= WHOLE_UP_TO
    words = np.dtype(f"u{values.itemsize}").newbyteorder(values.dtype.byteorder)
    as_they_lie, total = xxhash.xxh3_128(), 0
    for plane in [in_memory_order] if is_small else in_memory_order:
        content = np.ascontiguousarray(plane).reshape(-1).view("u1")
        for start in range(0, len(content), _BLOCK_BYTES):
            block = content[start : start + _BLOCK_BYTES]
            as_they_lie.update(block.data)
            total += 0 if is_small else int(block.view(words).sum(dtype=words.type))
    first = digest(as_they_lie.hexdigest(), values.shape, values.dtype.str)

    if is_small and values.flags.c_contiguous and values.dtype.isnative:
        return first, first
    lines = values if is_small else values[:: 1 + 4 * values.size // WHOLE_UP_TO]
    ordered = np.ascontiguousarray(lines, values.dtype.newbyteorder("="))
    in_order = xxhash.xxh3_128_hexdigest(ordered.reshape(-1).view("u1").data)
    sums = [] if is_small else [total % 256**values.itemsize]
    return first, digest(in_order, values.shape, ordered.dtype.str, *sums)
