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
        TraceNormClassifier(),
        TraceNormRegressor(),
        TraceNormClassifier(alpha=0.02, tol=1e-10),
        TraceNormRegressor(alpha=0.02, tol=1e-10),
        TraceNormClassifierCV(3, cv=2),
        TraceNormRegressorCV(3, cv=2),
        GaugeClassifier(RowGroups(), alpha=0.02, tol=1e-10),
        GaugeRegressor(L1(), alpha=0.02, tol=1e-10),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
