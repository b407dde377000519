"""The classifier and regressor that take any gauge as their penalty."""

from typing import Any

from jointfit.gauges import Gauge, TraceNorm
from jointfit.lifted.base import LiftedModel
from jointfit.lifted.classification import LiftedClassifier
from jointfit.lifted.docstrings import document
from jointfit.lifted.regression import LiftedRegressor


class GaugeModel(LiftedModel):
    gauge: Gauge | None

    def _gauge(self) -> Gauge:
        if not isinstance(self.gauge, Gauge | None):
            raise TypeError(
                f"gauge is {self.gauge!r}. It must be an instance of jointfit.gauges.Gauge, such "
                "as TraceNorm(), RowGroups() or L1()."
            )
        return TraceNorm() if self.gauge is None else self.gauge


@document
class GaugeClassifier(LiftedClassifier, GaugeModel):
    """A linear classifier that minimises ``mean loss + alpha * gauge(W) + ridge / 2 * ||W||_F^2``.

    The losses are those of `TraceNormClassifier`, and so are the further attributes of a model
    under the trace norm.

    Parameters
    ----------
    {gauge}
    {penalty}
    {solver}
    {class_weight}
    {warm_start}
    {running}

    Attributes
    ----------
    {classes}
    {fitted}
    """

    def __init__(
        self,
        gauge: Gauge | None = None,
        alpha: float | None = None,
        *,
        alpha_ratio: float | None = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int = 20000,
        max_time: float | None = None,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())


@document
class GaugeRegressor(LiftedRegressor, GaugeModel):
    """A linear regressor that minimises ``mean loss + alpha * gauge(W) + ridge / 2 * ||W||_F^2``.

    The loss is that of `TraceNormRegressor`, and so are the further attributes of a model under
    the trace norm.

    Parameters
    ----------
    {gauge}
    {penalty}
    {solver}
    {allow_missing}
    {warm_start}
    {running}

    Attributes
    ----------
    {target_scale}
    {fitted}
    """

    def __init__(
        self,
        gauge: Gauge | None = None,
        alpha: float | None = None,
        *,
        alpha_ratio: float | None = None,
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int = 20000,
        max_time: float | None = None,
        allow_missing: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())
