"""Sparse codes by an active-set method: the lasso, and orthogonal matching pursuit.

Both work on the words' Gram matrix G and each row's products with the words, so that their cost
does not depend on the rows' width. They run on the host, in float64.
"""

import numpy as np

from jointfit.rows import Array, cast, to_host


def sparse_codes(
    gram: np.ndarray, products: Array, alpha: float, *, signed: bool, most: int | None = None
) -> Array:
    """Minimise ``a' G a / 2 - a' products + alpha * ||a||_1`` for each row, exactly.

    With `most`, take that many words greedily instead, as orthogonal matching pursuit does.
    """
    from jointfit.maps.pursuit.kernels import pursue

    host = np.ascontiguousarray(to_host(products), np.float64)
    return cast(pursue(gram, host, float(alpha), signed, most or 0), products)


def solve_on_support(gram: np.ndarray, codes: Array, values: Array) -> Array:
    """Solve ``G[A, A] b[A] = values[A]`` for each row, where A holds its nonzero codes.

    This is the codes' Jacobian in the products, applied to `values`.
    """
    from jointfit.maps.pursuit.kernels import solve_supported

    support = np.ascontiguousarray(to_host(codes) != 0)
    host = np.ascontiguousarray(to_host(values), np.float64)
    return cast(solve_supported(gram, support, host), values)
