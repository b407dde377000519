"""Fit jointly what is usually fitted separately."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jointfit.version import __version__ as __version__

if TYPE_CHECKING:
    from jointfit.estimators import (
        JointAutoencoder,
        JointClassifier,
        JointOutlierDetector,
        JointRegressor,
    )
    from jointfit.export import to_c, to_onnx
    from jointfit.integer.budget import Budget
    from jointfit.io.model_file import load, save
    from jointfit.lifted import (
        GaugeClassifier,
        GaugeRegressor,
        TraceNormClassifier,
        TraceNormClassifierCV,
        TraceNormRegressor,
        TraceNormRegressorCV,
        trace_norm_path,
    )
    from jointfit.recordings.cutting import windows

__all__ = [
    "Budget",
    "GaugeClassifier",
    "GaugeRegressor",
    "JointAutoencoder",
    "JointClassifier",
    "JointOutlierDetector",
    "JointRegressor",
    "TraceNormClassifier",
    "TraceNormClassifierCV",
    "TraceNormRegressor",
    "TraceNormRegressorCV",
    "load",
    "save",
    "to_c",
    "to_onnx",
    "trace_norm_path",
    "windows",
]

_HOMES = {
    "Budget": "integer.budget",
    "load": "io.model_file",
    "save": "io.model_file",
    "to_c": "export",
    "to_onnx": "export",
    "windows": "recordings.cutting",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command line starts without importing scikit-learn.
    if name in ("codes", "gauges", "losses", "plot", "stages"):
        return import_module(f"jointfit.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'jointfit' has no attribute {name!r}")
    home = _HOMES.get(name, "estimators" if name.startswith("Joint") else "lifted")
    return getattr(import_module(f"jointfit.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
