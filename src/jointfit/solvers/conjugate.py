"""Conjugate gradients for many independent systems at once."""

from collections.abc import Callable

from jointfit.rows import Array, namespace


def conjugate_gradients(
    times: Callable[[Array], Array],
    right: Array,
    start: Array | None = None,
    *,
    scaling: Array | float = 1.0,
    steps: int,
    tolerance: float,
) -> Array:
    """Solve ``times(x) = right``, where each row is its own positive definite system.

    `scaling` is a diagonal preconditioner. The iteration ends after `steps`, or when the
    residuals together are `tolerance` times the size of `right`.
    """
    xp = namespace(right)
    solution = xp.zeros_like(right) if start is None else start
    residual = right if start is None else right - times(start)
    enough = tolerance**2 * xp.sum(right * scaling * right)
    direction = scaling * residual
    size = xp.sum(residual * direction, axis=1, keepdims=True)
    for _ in range(steps):
        if xp.sum(size) <= enough:
            break
        image = times(direction)
        curvature = xp.sum(direction * image, axis=1, keepdims=True)
        length = size / xp.where(curvature > 0, curvature, float("inf"))
        solution = solution + length * direction
        residual = residual - length * image
        scaled = scaling * residual
        previous, size = size, xp.sum(residual * scaled, axis=1, keepdims=True)
        direction = scaled + size / xp.where(previous > 0, previous, float("inf")) * direction
    return solution
