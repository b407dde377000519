"""Low-rank and gauge-penalised linear models, fitted by lifted coordinate descent."""

from jointfit.lifted.cross_validation import TraceNormClassifierCV, TraceNormRegressorCV
from jointfit.lifted.estimators import TraceNormClassifier, TraceNormRegressor
from jointfit.lifted.gauge_estimators import GaugeClassifier, GaugeRegressor
from jointfit.lifted.path import trace_norm_path

__all__ = [
    "GaugeClassifier",
    "GaugeRegressor",
    "TraceNormClassifier",
    "TraceNormClassifierCV",
    "TraceNormRegressor",
    "TraceNormRegressorCV",
    "trace_norm_path",
]
