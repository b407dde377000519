"""The entries that the lifted estimators' docstrings share."""

from inspect import cleandoc
from typing import TypeVar

Class = TypeVar("Class", bound=type)

ENTRIES = {
    "gauge": """
        gauge : jointfit.gauges.Gauge, optional
            The penalty. The default is ``TraceNorm()``.""",
    "penalty": """
        alpha : float, optional
            The penalty's strength. With neither this nor `alpha_ratio`, the fit lowers alpha
            until held-out rows stop gaining, and then fits all rows there.
        alpha_ratio : float, optional
            The strength as a fraction of the smallest alpha at which W is zero.""",
    "cv": """
        alphas : int or array of shape (n_alphas,), default=20
            The alphas to try, or how many to space geometrically from the smallest one at which W
            is zero down to a thousandth of it.
        cv : int, splitter or iterable of splits, optional
            As in scikit-learn. The default is 5 folds.
        scoring : str or callable, optional
            As in scikit-learn. The default is the `score` method.""",
    "solver": """
        ridge : float, default=0.0
            The strength of ``||W||_F^2 / 2``.
        fit_intercept : bool, default=True
        tol : float, default=1e-3
            The fit stops when the duality gap is below this share of the objective.
        max_iter : int
            The most steps at one alpha. A step is about one pass, or one stochastic run.
        max_time : float, optional
            Seconds after which the fit certifies what it has, warns and returns.""",
    "max_rank": """
        max_rank : int, optional
            When this binds, the fit stops at a stationary point without a warning, and
            `dual_gap_` bounds the distance to the optimum of unlimited rank.""",
    "class_weight": """
        class_weight : dict or "balanced", optional
            Multiplies the sample weights. Not for multi-label targets.""",
    "allow_missing": """
        allow_missing : bool, default=False
            Treat NaN in `y` as an unobserved target, in `fit` and in `score`.""",
    "warm_start": """
        warm_start : bool, default=False
            Start from the last fit, which must have had the same features and outputs.""",
    "running": """
        n_jobs : int, optional
            Threads over blocks of rows. With None, BLAS keeps its own threads.
        verbose : int, default=0
            1 shows a progress bar.
        random_state : int or RandomState, optional
            Seeds the solver's probes and batches, and any held-out rows that it picks.""",
    "early_stopping": """
        early_stopping : bool, default=False
            Train only as far as held-out rows gain, rather than to `tol`, and then on all rows.
            `dual_gap_` is still a true bound, but a loose one. Only `max_time` then warns.""",
    "threshold": """
        threshold : float or "auto", default=0.5
            The probability above which a label, or the second of two classes, is predicted.
            "auto" takes the one with the best F1, micro-averaged over labels, on held-out rows.""",
    "loss": """
        loss : "auto" or a loss of `jointfit.losses`, default="auto"
            "auto" is half the squared error. The others are `Huber`, and a smooth `CustomLoss`
            that has a `conjugate`.""",
    "sparse_alpha": """
        sparse_alpha : float or "auto", optional
            Makes W a low-rank matrix plus a sparse one, whose absolute entries cost this much.
            "auto" takes the strength that is best on held-out rows, or no sparse part if they
            gain nothing from one, or if W has over 33 million entries.""",
    "sparse_part": """
        sparse_coef_ : sparse array of shape (n_outputs, n_features), or None
            With `sparse_alpha`, what `coef_` has beside ``embedding @ components_``.
        sparse_alpha_ : float or None
            None if there is no sparse part.""",
    "chosen_threshold": """
        threshold_ : float""",
    "cv_results": """
        alphas_ : ndarray of shape (n_alphas,)
            In decreasing order.
        cv_scores_ : ndarray of shape (n_alphas, n_folds)
            NaN where `max_time` left no time.""",
    "classes": """
        classes_ : ndarray of shape (n_outputs,)
            The classes; for multi-label targets, the column numbers.""",
    "class_embedding": """
        class_embedding_ : ndarray of shape (n_outputs, rank_)
            Each class as a point of the subspace: ``coef_ = class_embedding_ @ components_``.""",
    "target_embedding": """
        target_embedding_ : ndarray of shape (n_outputs, rank_)
            Each target as a point of the subspace: ``coef_ = target_embedding_ @ components_``.""",
    "target_scale": """
        target_scale_ : ndarray of shape (n_outputs,)
            What the targets were divided by: ones, unless the fit chose alpha for targets in mixed
            units. `alpha_`, `objective_` and `dual_gap_` refer to the divided targets.""",
    "low_rank": """
        components_ : ndarray of shape (rank_, n_features)
            An orthonormal basis of the subspace, by decreasing singular value.
        singular_values_ : ndarray of shape (rank_,)
        rank_ : int""",
    "fitted": """
        coef_ : ndarray of shape (n_outputs, n_features)
        intercept_ : ndarray of shape (n_outputs,)
        alpha_ : float
        objective_ : float
        dual_gap_ : float
            An upper bound on `objective_` minus the optimal objective.
        n_iter_ : int
            The steps taken at `alpha_`.
        history_ : list of dict
            Each step's ``seconds`` since the fit began, and its ``objective``.
        n_features_in_ : int
        feature_names_in_ : ndarray of shape (n_features,)
            Only if X had string column names.""",
}


def document(estimator: Class) -> Class:
    """Fill the ``{entry}`` lines of a class's docstring."""
    entries = {name: cleandoc(text) for name, text in ENTRIES.items()}
    estimator.__doc__ = cleandoc(estimator.__doc__ or "").format_map(entries)
    return estimator
