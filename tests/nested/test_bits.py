from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jointfit.losses import Softmax, Squared
from jointfit.maps import Affine, Composed, Normalize
from jointfit.nested.domains.bits import nearest_bits, search_bits


def problem(n_bits, loss, n_rows=40, outputs=6):
    random = np.random.default_rng(n_bits)
    W = random.standard_normal((n_bits, outputs))
    model = Affine(W, random.standard_normal(outputs), np.full(n_bits, 0.5))
    anchor, start = random.integers(2, size=(2, n_rows, n_bits)).astype(float)
    targets = 2 * random.standard_normal((n_rows, outputs))
    return model, targets.argmax(axis=1) if isinstance(loss, Softmax) else targets, anchor, start


def costs(model, loss, targets, anchor, Z, mu):
    return loss.values(model(Z), targets) + mu / 2 * np.sum((Z - anchor) ** 2, axis=1)


@pytest.mark.parametrize("mu", [1e-3, 0.3, 3.0])
@pytest.mark.parametrize(
    ("solver", "loss", "n_bits", "after"),
    [
        (nearest_bits, Squared(), 1, ()),
        (nearest_bits, Squared(), 9, ()),
        (nearest_bits, Squared(), 16, ()),
        (search_bits, Softmax(), 8, ()),
        (search_bits, Squared(), 5, (Normalize("l2"),)),
    ],
)
def test_the_step_for_short_codes_matches_brute_force(solver, loss, n_bits, after, mu):
    model, targets, anchor, start = problem(n_bits, loss, n_rows=12)
    model, codes = Composed((model, *after)), np.array(list(product([0.0, 1.0], repeat=n_bits)))
    least = [
        costs(model, loss, np.repeat([target], len(codes), axis=0), near, codes, mu).min()
        for target, near in zip(targets, anchor, strict=True)
    ]
    Z = solver(model, loss, targets, anchor, start, mu)
    assert np.isin(Z, (0, 1)).all()
    assert_allclose(costs(model, loss, targets, anchor, Z, mu), least)


@pytest.mark.parametrize("n_bits", [17, 128])
@pytest.mark.parametrize(("solver", "loss"), [(nearest_bits, Squared()), (search_bits, Softmax())])
def test_no_single_flip_improves_a_long_code(solver, loss, n_bits):
    model, targets, anchor, start = problem(n_bits, loss)
    Z = solver(model, loss, targets, anchor, start, 2.0)
    found = costs(model, loss, targets, anchor, Z, 2.0)
    flipped = [abs(Z - flip) for flip in np.eye(n_bits)]
    for other in (anchor, start, *flipped):
        assert np.all(found <= costs(model, loss, targets, anchor, other, 2.0) + 1e-9)
