from sklearn.utils.estimator_checks import parametrize_with_checks

from jointfit import (
    GaugeClassifier,
    GaugeRegressor,
    TraceNormClassifier,
    TraceNormClassifierCV,
    TraceNormRegressor,
    TraceNormRegressorCV,
)
from jointfit.gauges import L1, RowGroups


def expected_failures(estimator):
    if getattr(estimator, "alpha", 0) is not None:
        return {}
    reason = "The held-out rows that choose alpha are random, and split repeated rows."
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(
    [
        TraceNormClassifier(alpha=0.02, tol=1e-10),
        TraceNormRegressor(tol=0.05),
        TraceNormClassifierCV([0.1, 0.01], cv=2, tol=0.05),
        TraceNormRegressorCV([0.1, 0.01], cv=2, tol=0.05),
        GaugeClassifier(RowGroups(), alpha=0.02, tol=1e-10),
        GaugeRegressor(L1(), alpha=0.02, tol=1e-10),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    monkeypatch.setattr("jointfit.lifted.selection.FOLDS", 2)
    check(estimator)
