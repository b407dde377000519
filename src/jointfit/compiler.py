"""How every ``kernels.py`` compiles its functions. Importing this module imports Numba."""

from collections.abc import Callable, Iterable
from functools import partial
from inspect import getsource
from types import ModuleType
from typing import Any
from zlib import crc32

from numba import njit

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
REORDERING = frozenset({"reassoc", "contract", "nsz"})


def compiled(
    function: Callable[..., Any] | None = None,
    *,
    finite: bool = False,
    uses: Iterable[ModuleType] = (),
) -> Any:
    """Compile `function` on its first call, to run without Python's lock.

    The machine code is cached on disk, unless no folder for it can be written. With `finite`,
    the compiler may assume that no value is NaN or infinite, which lets maxima vectorise too.

    Numba renews its cache only when the function's own file changes. So the sources of the other
    modules whose parts or types it `uses` go into the name under which it is cached.
    """
    if function is None:
        return partial(compiled, finite=finite, uses=uses)
    if uses:
        function.__qualname__ += f"_{crc32(''.join(map(getsource, uses)).encode()):x}"
    options = {"nogil": True, "fastmath": finite or set(REORDERING), "error_model": "numpy"}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # Numba's error when it finds no such folder.
        return njit(function, **options)


def part_of_kernel(function: Callable[..., Any] | None = None, *, inline: bool = False) -> Any:
    """The same with `finite`, for a function that only kernels call, and that is cached with them.

    It has no entry from Python, which would take as long to compile as it does. Every caller
    optimises its parts again, so one that has many is best compiled `inline`.
    """
    if function is None:
        return partial(part_of_kernel, inline=inline)
    entries = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    how = "always" if inline else "never"
    return njit(function, fastmath=True, error_model="numpy", inline=how, **entries)
