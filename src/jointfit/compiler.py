"""How every ``kernels.py`` compiles its functions. Importing this module imports Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
REORDERING = frozenset({"reassoc", "contract", "nsz"})


def compiled(function: Callable[..., Any] | None = None, *, finite: bool = False) -> Any:
    """Compile `function` on its first call, to run without Python's lock.

    The machine code is cached on disk, unless no folder for it can be written. With `finite`,
    the compiler may assume that no value is NaN or infinite, which lets maxima vectorise too.
    """
    if function is None:
        return partial(compiled, finite=finite)
    options = {"nogil": True, "fastmath": finite or set(REORDERING), "error_model": "numpy"}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # Numba's error when it finds no such folder.
        return njit(function, **options)
