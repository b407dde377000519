"""Room on disk for derived columns that memory cannot hold."""

from contextlib import suppress
from pathlib import Path
from shutil import disk_usage
from tempfile import TemporaryFile, gettempdir

import numpy as np

from jointfit.rows.footprint import available_bytes

# Columns stay in memory while they take at most this share of what is available.
MEMORY_SHARE = 0.25


def scratch_array(shape: tuple[int, int], dtype: np.dtype, near: Path | None) -> np.ndarray | None:
    """Return an array in a nameless file, or None if memory holds it.

    The file lies in the folder of `near` if it can, and goes when the array does.
    """
    size = shape[0] * shape[1] * dtype.itemsize
    if size <= MEMORY_SHARE * available_bytes():
        return None
    for folder in gettempdir() if near is None else near.parent, gettempdir():
        with suppress(OSError), TemporaryFile(dir=folder) as file:
            if disk_usage(folder).free > size:
                return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    raise MemoryError(
        f"This fit needs {size / 1e9:.1f} GB for {shape[1]} numbers a row, and neither memory nor "
        "the disk has room. Set TMPDIR to a folder that has, or lower max_rank."
    )
