"""Refusing, before it starts, a fit that cannot fit in memory."""

from collections.abc import Mapping

import psutil


def check_memory(needs: Mapping[str, float], remedy: str, limit: float | None = None) -> None:
    """Raise if the bytes in `needs`, named by what they hold, exceed `limit`.

    The estimates are of the least that a fit needs, so that none is refused which could finish.
    The default limit is what this machine has available, swap included.
    """
    total = sum(needs.values())
    if limit is None:
        # Asking the system takes as long as a tiny fit's pass.
        if total < 2**26:
            return
        limit = available_bytes()
    if total > limit:
        largest = max(needs, key=needs.__getitem__)
        raise MemoryError(
            f"This fit needs at least {_size(total)} of memory, {_size(needs[largest])} of it for "
            f"{largest}, and {_size(limit)} is available. {remedy}."
        )


def available_bytes() -> float:
    return float(psutil.virtual_memory().available + psutil.swap_memory().free)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
