"""The compiled trainer, against the array form. On whole batches both take the same steps."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jointfit.losses import CustomLoss, Huber, Logistic, Poisson, Quantile, Softmax, Squared
from jointfit.maps import Activation, Affine, ClassScores, Composed
from jointfit.rows import Rows, features_of, targets_of
from jointfit.solvers import descent
from jointfit.solvers.constraints import Projector, WeightLimits
from jointfit.solvers.descent import Descent
from jointfit.solvers.readout import Readout
from jointfit.solvers.span import TrainingSchedule
from jointfit.solvers.trainer import driver
from jointfit.stages.prototypes.unit import PrototypeUnit
from jointfit.tasks import LossRegression

random = np.random.default_rng(0)
X = random.standard_normal((90, 7)) * (random.random((90, 7)) < 0.6)
VALUES = np.tanh(X[:, :3] * X[:, 3:6]) + X[:, 6:]
WEIGHT = random.uniform(0.5, 2, 90)
CLASSES, WHOLE = VALUES.argmax(axis=1), TrainingSchedule(40, 90, 0.03)


def layer(n_inputs, n_outputs, activation=None, bits=None):
    weights = np.random.default_rng(n_outputs).standard_normal((n_inputs, n_outputs)) / 3
    affine = Affine(weights, np.full(n_outputs, 0.1), np.full(n_inputs, 0.2))
    after = Composed((Activation(activation),) if activation else ())
    constraints = {"weights": Projector(WeightLimits(bits))} if bits else {}
    return Readout(None, affine, np.full(n_inputs, 0.01), after=after, constraints=constraints)


def prototypes(count, **options):
    random = np.random.default_rng(1)
    axes, centres = random.standard_normal((7, 4)) / 2, random.standard_normal((count, 4))
    if "values" not in options:
        options["scores"] = ClassScores(np.arange(count) * 3 // count, 3)
    return PrototypeUnit(X.mean(axis=0), axes, centres, 0.8, 1.0, **options)


@pytest.fixture
def train(monkeypatch):
    """Return the trained parameters, once it is certain which form has trained them."""

    def train(units, loss, y, *, compiled, X=X, schedule=WHOLE, n_jobs=1):
        nets = []

        def net_of(*arguments):
            nets.append(driver.net_of(*arguments))
            return nets[-1] if compiled else None

        monkeypatch.setattr(descent, "net_of", net_of)
        solver = Descent([replace(unit, schedule=schedule) for unit in units()], loss, features_of)
        trained = solver.step(Rows(X, y, WEIGHT, n_jobs=n_jobs), targets_of)
        assert all(nets)
        return np.concatenate([np.ravel(a) for one in trained for a in one.parameters().values()])

    return train


@pytest.fixture
def assert_agree(train):
    def assert_agree(units, loss, y, X=X, atol=5e-4):
        arrays, kernels = (train(units, loss, y, compiled=how, X=X) for how in (False, True))
        start = np.concatenate([np.ravel(a) for one in units() for a in one.parameters().values()])
        assert abs(arrays - start).max() > 0.05
        assert_allclose(kernels, arrays, atol=atol)

    return assert_agree


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("activation", [None, "relu", "tanh", "sigmoid"])
def test_nets(activation, container, assert_agree):
    def units():
        return [layer(7, 9, activation), layer(9, 5, activation), layer(5, 3)]

    assert_agree(units, Softmax(), CLASSES, container(X))


@pytest.mark.parametrize("compiled", [False, True])
def test_dropout_is_a_ridge_that_goes_with_each_columns_squares(compiled, train):
    def units():
        start = Affine(np.zeros((7, 3)), np.zeros(3), np.zeros(7))
        return [Readout(None, start, np.zeros(7), dropout=0.5)]

    A, schedule = np.column_stack([X, np.ones(90)]), TrainingSchedule(600, 90, 0.05)
    found = train(
        units, Squared(), VALUES, compiled=compiled, X=sparse.csr_array(X), schedule=schedule
    )
    gram = A.T * WEIGHT @ A + np.diag([*(WEIGHT @ X**2), 0])
    assert_allclose(found, np.linalg.solve(gram, A.T * WEIGHT @ VALUES).ravel(), atol=0.04)


@pytest.mark.parametrize("own", [Huber(0.3), Quantile(0.8), Poisson()])
def test_regression_losses(own, assert_agree):
    y = abs(VALUES)
    task = LossRegression.under(own, y, None, True)
    rows, loss = Rows(X, y := task.encode(y, float)), task.objective().loss
    loss = loss.calibrated(rows, lambda block: 0 * block.y, targets_of)
    assert_agree(lambda: [layer(7, 5, "tanh"), layer(5, 3)], loss, y)


@pytest.mark.parametrize(("loss", "y"), [(Squared(), VALUES), (Logistic(), 1.0 * (VALUES > 0))])
def test_other_losses(loss, y, assert_agree):
    assert_agree(lambda: [layer(7, 5, "tanh"), layer(5, 3)], loss, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_prototypes_of_classes(container, assert_agree):
    assert_agree(lambda: [prototypes(7)], Softmax(), CLASSES, container(X))


def test_many_prototypes_whose_faintest_shares_the_kernel_skips(assert_agree):
    assert_agree(lambda: [prototypes(400)], Softmax(), CLASSES, atol=2e-3)


def test_prototypes_with_values(assert_agree):
    assert_agree(lambda: [prototypes(11, values=VALUES[:11])], Squared(), VALUES)


@pytest.mark.parametrize("bits", [2, 5])
def test_rounding(bits, assert_agree):
    assert_agree(lambda: [layer(7, 5, "tanh", bits), layer(5, 3, None, bits)], Squared(), VALUES)


def test_noise_on_the_inputs_shrinks_the_axes_as_much(train):
    def size(noise, compiled):
        def units():
            return [prototypes(11, values=VALUES[:11], noise=noise)]

        schedule = TrainingSchedule(3000, 90, 0.03)
        return np.linalg.norm(
            train(units, Squared(), VALUES, compiled=compiled, schedule=schedule)[:28]
        )

    effect = size(0.0, False) - (arrays := size(1.5, False))
    assert abs(size(1.5, True) - arrays) < effect / 5


def test_minibatches_reach_the_same_optimum(train):
    schedule = TrainingSchedule(1500, 16, 0.1)
    arrays, kernels = (
        train(lambda: [layer(7, 3)], Softmax(), CLASSES, compiled=how, schedule=schedule)
        for how in (False, True)
    )
    assert_allclose(kernels[:21], arrays[:21], atol=0.03)


def test_threads_and_the_length_of_a_call_change_no_step(train, monkeypatch):
    def trained(n_jobs):
        def units():
            return [layer(7, 9, "relu", 4), layer(9, 3, None, 4)]

        schedule = TrainingSchedule(100, 32, 0.1)
        return train(units, Softmax(), CLASSES, compiled=True, schedule=schedule, n_jobs=n_jobs)

    monkeypatch.setattr(driver, "SHARD_WORK", 100)
    whole = trained(1)
    assert_array_equal(trained(2), whole)
    monkeypatch.setattr(driver, "CALL_WORK", 20_000)
    assert_array_equal(trained(2), whole)


def test_python_gets_a_turn_after_a_bounded_amount_of_work(train, monkeypatch):
    from jointfit.solvers.trainer import kernels

    lengths = []
    monkeypatch.setattr(kernels, "take_steps", lambda *given: lengths.append(len(given[3].rate)))
    train(
        lambda: [layer(7, 3)],
        Softmax(),
        CLASSES,
        compiled=True,
        schedule=TrainingSchedule(10**6, 90, 0.1),
    )
    assert sum(lengths) == 10**6
    assert max(lengths) * 90 * 24 <= driver.CALL_WORK


def test_a_loss_in_python_is_left_to_the_array_form():
    class Quartic(CustomLoss):
        def value(self, y_true, y_pred):
            return (y_pred - y_true) ** 4

        def gradient(self, y_true, y_pred):
            return 4 * (y_pred - y_true) ** 3

    loss = LossRegression.under(Quartic(), VALUES, None, True).objective().loss
    assert driver.net_of(Descent([layer(7, 3)], loss, features_of).span, X) is None
