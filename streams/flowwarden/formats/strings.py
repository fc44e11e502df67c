"""Rows of bytes as a column of text, with no Python object for each."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

_INLINE = 12  # bytes of a string that stand in its view
# By length, the bits of a view's last three words that hold text. A long string has only its first word there.
_TEXT_BITS = np.array([list(bytes(4) + (b"\xff" * (n if n <= _INLINE else 4)).ljust(12, b"\0")) for n in range(256)])
_MASKS = _TEXT_BITS.astype(np.uint8).view("<u4")


def ascii_column(rows: NDArray[np.uint8], lengths: NDArray[np.uint8]) -> pl.Series:
    """The first `lengths` bytes of each row, which must be ASCII, as Arrow string views. Rows are 16 bytes or wider."""
    words, views = rows.view("<u4"), np.empty((len(rows), 4), "<u4")
    views[:, 1], views[:, 2], views[:, 3] = words[:, 0], words[:, 1], words[:, 2]
    views &= _MASKS.take(lengths, axis=0)
    views[:, 0] = lengths
    if lengths.max() > _INLINE:
        views[:, 3] |= np.arange(0, rows.size, rows.shape[1], dtype=np.uint32) * (lengths > _INLINE)
    buffers = [None, views.reshape(-1), rows.reshape(-1), np.array([rows.size], np.int64)]
    return pl.Series(_string_views()(len(rows), buffers))


@cache
def _string_views() -> Callable[..., Any]:
    import nanoarrow  # small files never need it

    return partial(nanoarrow.c_array_from_buffers, nanoarrow.c_schema(nanoarrow.string_view()), validation_level="none")
