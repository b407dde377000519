import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.tree import DecisionTreeRegressor

from jointfit.losses import Logistic, Softmax, Squared, SquaredHinge
from jointfit.maps import Affine, GaussianBasis, GaussianNetwork
from jointfit.nested.zsteps import smooth
from jointfit.nested.zsteps.leaves import Leaves, project_on_leaves
from jointfit.nested.zsteps.smooth import closed_form, newton

random = np.random.default_rng(0)
ANCHOR = random.standard_normal((8, 3))
LABELS = random.integers(4, size=8)
ONE_HOT = np.eye(4)[LABELS]
AFFINE = Affine(random.standard_normal((3, 4)), random.standard_normal(4), np.zeros(3))
NETWORK = GaussianNetwork(
    GaussianBasis.around(random.standard_normal((9, 3)), 0.3),
    Affine(random.standard_normal((9, 4)), np.zeros(4), np.zeros(9)),
)
LOSSES = [
    (Squared(), ONE_HOT),
    (Softmax(), LABELS),
    (Logistic(), ONE_HOT),
    (SquaredHinge(), ONE_HOT),
]


def objective(model, loss, targets, Z, mu):
    return loss.values(model(Z), targets) + mu / 2 * np.sum((Z - ANCHOR) ** 2, axis=1)


def minimum(model, loss, targets, mu):
    def total(z):
        return objective(model, loss, targets, z.reshape(ANCHOR.shape), mu).sum()

    return minimize(total, ANCHOR.ravel(), tol=1e-9).x.reshape(ANCHOR.shape)


def test_the_closed_form_is_the_minimum():
    Z = closed_form(AFFINE, Squared(), ONE_HOT, ANCHOR, ANCHOR, 0.7)
    assert_allclose(Z, minimum(AFFINE, Squared(), ONE_HOT, 0.7), atol=1e-5)


@pytest.mark.parametrize("most_dense", [0, 10], ids=["conjugate gradients", "compiled"])
@pytest.mark.parametrize("model", [AFFINE, NETWORK], ids=["affine", "network"])
@pytest.mark.parametrize(("loss", "targets"), LOSSES)
def test_newton_steps_descend_to_the_minimum(monkeypatch, most_dense, model, loss, targets):
    monkeypatch.setattr(smooth, "MOST_DENSE", most_dense)
    Z = ANCHOR
    for _ in range(60):
        before, Z = Z, newton(model, loss, targets, ANCHOR, Z, 4.0)
        values = [objective(model, loss, targets, rows, 4.0) for rows in (Z, before)]
        assert np.all(values[0] <= values[1] + 1e-12)
    assert_allclose(Z, minimum(model, loss, targets, 4.0), atol=1e-4)


@pytest.mark.parametrize(("loss", "targets"), LOSSES)
def test_the_compiled_direction_is_that_of_its_array_form(monkeypatch, loss, targets):
    compiled = newton(NETWORK, loss, targets, ANCHOR, ANCHOR, 2.0)
    monkeypatch.setattr(smooth, "MOST_DENSE", 0)
    assert_allclose(compiled, newton(NETWORK, loss, targets, ANCHOR, ANCHOR, 2.0), atol=1e-9)


@pytest.mark.parametrize("leaves", [2, 9, 200])
def test_the_tree_step_matches_trying_every_leaf(leaves):
    random = np.random.default_rng(leaves)
    Z, y = random.standard_normal((300, 3)), random.standard_normal((300, 2))
    tree = DecisionTreeRegressor(max_leaf_nodes=leaves, random_state=0).fit(Z, y)
    model = Leaves.of(tree.tree_, np.ones(3))

    def cost(moved):
        return np.sum((tree.predict(moved) - y) ** 2, axis=1) + 2 * np.sum((moved - Z) ** 2, axis=1)

    boxes = model.boxes[model.children[:, 0] < 0]
    least = np.min([cost(np.clip(Z, low, high)) for low, high in boxes], axis=0)
    assert_allclose(cost(project_on_leaves(model, Squared(), y, Z, Z, 2.0)), least)


def test_a_tree_of_one_leaf_moves_nothing():
    tree = DecisionTreeRegressor().fit(ANCHOR, np.ones(8))
    model = Leaves.of(tree.tree_, np.ones(3))
    assert_allclose(project_on_leaves(model, Squared(), np.ones((8, 1)), ANCHOR, ANCHOR, 1), ANCHOR)
