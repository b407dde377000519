from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from jointfit import GaugeClassifier, GaugeRegressor, TraceNormClassifier, TraceNormRegressor


def _make_case(kind, rows=40, features=8, outputs=5, correlation=0.6, seed=0):
    """Data of a low-rank model, with estimators for it and an independent loss."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    X += correlation * np.roll(X, 1, axis=1)
    scores = X @ rng.normal(size=(features, 3)) @ rng.normal(size=(3, outputs)) / features**0.5
    scores += rng.normal(size=outputs) / 2
    X += correlation * rng.normal(size=features)
    if kind == "softmax":
        y = (softmax(scores, axis=1).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
        y[:outputs] = np.arange(outputs)
    elif kind == "logistic":
        y = (scores > rng.logistic(size=scores.shape)).astype(int)
    else:
        y = scores + rng.normal(size=scores.shape) / 2
        if kind == "missing":
            y[rng.random(y.shape) < 0.4] = np.nan

    def losses(scores):
        if kind == "softmax":
            return -log_softmax(scores, axis=1)[np.arange(rows), y]
        if kind == "logistic":
            return (np.logaddexp(0, scores) - y * scores).sum(axis=1)
        return np.nansum((y - scores) ** 2, axis=1) / 2

    def model(gauge=None, **parameters):
        parameters = {"random_state": 0, **parameters}
        if kind in ("softmax", "logistic"):
            plain, gauged = TraceNormClassifier, GaugeClassifier
        else:
            plain, gauged = TraceNormRegressor, GaugeRegressor
            parameters["allow_missing"] = kind == "missing"
        return plain(**parameters) if gauge is None else gauged(gauge, **parameters)

    return SimpleNamespace(kind=kind, X=X, y=y, outputs=outputs, losses=losses, model=model)


@pytest.fixture
def make_case():
    return _make_case


@pytest.fixture(params=["softmax", "logistic", "squared", "missing"])
def kind(request):
    return request.param


@pytest.fixture
def case(kind):
    return _make_case(kind)
