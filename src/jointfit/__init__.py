"""Fit jointly what is usually fitted separately."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without importing scikit-learn.
_HOMES = {
    "GaugeClassifier": "jointfit.lifted",
    "GaugeRegressor": "jointfit.lifted",
    "JointClassifier": "jointfit.nested",
    "JointRegressor": "jointfit.nested",
    "TraceNormClassifier": "jointfit.lifted",
    "TraceNormClassifierCV": "jointfit.lifted",
    "TraceNormRegressor": "jointfit.lifted",
    "TraceNormRegressorCV": "jointfit.lifted",
    "trace_norm_path": "jointfit.lifted",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jointfit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
