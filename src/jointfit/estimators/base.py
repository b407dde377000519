"""What the nested estimators share: their parameters, and the steps of a fit."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from jointfit.data import Data
from jointfit.estimators.checks import check_warm_start
from jointfit.estimators.fitted import FittedChain
from jointfit.estimators.inputs import FitInput, check_input
from jointfit.estimators.searching import add_guard, search_for
from jointfit.features.signals import TrainingSignals
from jointfit.features.tables.frames import as_pandas
from jointfit.nested.adapters.one_hot import as_stage
from jointfit.nested.chain import check_chain, check_matrix, input_shape, read_chain
from jointfit.nested.grid import Grid
from jointfit.nested.heads import head_for
from jointfit.nested.places import check_footprint, place_note, suits_device
from jointfit.nested.settings import MOST_DOUBLE, Settings
from jointfit.rows import Place
from jointfit.rows.shapes import flat_rows, row_shape
from jointfit.rows.threads import lend_threads
from jointfit.search.chains.explain import explanation
from jointfit.search.chains.training import Training
from jointfit.search.chains.validation import Validation, plan_validation
from jointfit.search.run import SearchResult
from jointfit.steps import Step, flattened, named
from jointfit.tasks.base import Task


@dataclass(eq=False, repr=False)
class JointModel(FittedChain):
    """Base of the estimators that train a chain by auxiliary coordinates."""

    steps: Any = None
    _: KW_ONLY
    coordinates: Any = "auto"
    method: str = "penalty"
    mu: Any = "auto"
    init: Any = "auto"
    max_iter: int = 50
    max_time: float | None = None
    tol: float = 5e-3
    validation_fraction: float | str | None = "auto"
    cv: Any = None
    scoring: Any = None
    output_step: str | None = None
    batch_size: int | None = None
    param_grid: Any = None
    criterion: str = "cv"
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0
    random_state: Any = None

    def _task(self, data: Data, last: Step) -> Task:
        """Describe the targets, or raise if they cannot be learnt."""
        raise NotImplementedError

    @property
    def _false_alarms(self) -> float | None:
        """The share of ordinary rows that may be called unusual, if any are to be."""
        return None

    def _calibrate(self, outcome: SearchResult) -> None:
        """Set the thresholds of a search's winner, by the held-out rows of its trials."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the chain end to end.

        After Ctrl-C, the best chain so far is left in place, without the final refit.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            Anything that the first step takes. A memory map, a Dask array or a CuPy or Torch
            array is trained on where it lives.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            For a classifier, several columns are a 0/1 matrix of labels.
        sample_weight : array-like of shape (n_samples,), optional
            Goes to every step that takes it. The last step must.
        groups : array-like of shape (n_samples,), optional
            Goes to `cv`. Without `cv`, whole groups are held out. Each counts once as evidence.
        X_val, y_val, sample_weight_val : optional
            Validation rows, in place of a split of X. They are never trained on.

        Returns
        -------
        self
        """
        rows = check_input(self, X, y, sample_weight, groups, X_val, y_val, sample_weight_val)
        return self._fit(rows)

    def _fit_behind(self, table: Any, frame: Any, y: Any, **params: Any) -> Any:
        """Search for a table's model and its encoder together, and return the encoder.

        `table` is a `TableColumns` or, before the user's steps, the encoder. This estimator keeps
        the later steps, and `n_bytes_` counts all.
        """
        self._fit(check_input(self, frame, y, **params), table)
        (_, encoder), *steps = self._steps
        self._steps = tuple(steps)
        validate_data(self, encoder.transform(frame[:1]), skip_check_array=True)
        return encoder

    def _fit(self, rows: FitInput, table: Any = None) -> Self:
        earlier = getattr(self, "_steps", None)
        try:
            return self._fit_steps(rows, table)
        finally:  # Ctrl-C too may leave a model
            if rows.shape and getattr(self, "_steps", None) is not earlier:
                self._signals = TrainingSignals.of(rows.given.X, rows.shape)

    def _fit_steps(self, rows: FitInput, table: Any) -> Self:
        steps, account, outcome = self.steps, "", None
        if steps is None and rows.is_warm:
            steps = [(name, clone(as_stage(step) or step)) for name, step in self._steps]
            account = "No steps were given, so the chain is that of the fit before."
        elif steps is None or getattr(self, "budget", None) is not None:
            outcome = search_for(self, rows, table)
            if outcome.is_fitted:
                self._explanation += rows.note
                if outcome.was_interrupted:
                    raise KeyboardInterrupt
                return self
            steps, account = outcome.steps, outcome.account
        self._train_chain(steps, rows)
        self._explanation = f"{account}\n\n{self._explanation}{rows.note}".lstrip()
        if outcome is not None:
            add_guard(self, outcome)
        return self

    def _train_chain(self, steps: Any, rows: FitInput) -> None:
        X, given, held, splits, _, seed, began, warm, shape = rows
        data = given.without_weightless()
        chain = read_chain(
            steps, classify=is_classifier(self), seed=seed, warn=self.steps is not None, shape=shape
        )
        task = self._task(data, chain.last)
        if data.place is Place.DEVICE and not suits_device(chain, head_for(chain, task), X):
            given, data = given.in_memory(), data.in_memory()
        check_chain(chain, task.width, self.output_step, weighted=data.weight is not None)
        if held is not None:
            task.check_alike(held.y)
        if warm:
            check_warm_start(self, X, chain, task)
        grid = None if self.param_grid is None else Grid.read(self.param_grid, chain)
        validation = Validation(held=held)
        if held is None and self._holds_out:
            validation = plan_validation(data, task, self.validation_fraction, splits, seed)
        if grid and self.criterion == "cv" and not any(validation):
            raise ValueError(
                "criterion='cv' compares candidates on validation rows, and there are none. Set "
                "validation_fraction or cv, pass X_val, or use criterion='aic'."
            )
        check_footprint(chain, data)
        settings = replace(self._settings(task, data, seed, began), grid=grid, is_warm=warm)
        data, previous = (
            settings.labelled(given).without_weightless(),
            self._steps if warm else None,
        )
        training = Training(chain, settings, data, validation, previous)
        try:
            with lend_threads(self.n_jobs):
                training.run()
        except KeyboardInterrupt:
            if training.steps:
                self._adopt(training, X, given)
            raise
        self._adopt(training, X, given)

    @property
    def _holds_out(self) -> bool:
        """Whether anything is chosen on validation rows."""
        is_chosen = self.param_grid or self.steps is None or getattr(self, "budget", None)
        return bool(self.max_iter or is_chosen)

    def _row_shape(self, X: Any) -> tuple[int, ...]:
        """Return that of the sequences or images which the search or the first step reads."""
        if self.steps is None:
            return row_shape(X)
        return input_shape(list(flattened(self._given_steps())), X)

    def _as_matrix(self, X: Any, shape: tuple[int, ...] = ()) -> Any:
        if shape := () if X is None else shape or self._row_shape(X):
            return flat_rows(X, shape, "the model")
        # A user's steps may want their own frames, but not those that a budget can export.
        X = X if self.steps is not None and getattr(self, "budget", None) is None else as_pandas(X)
        check_matrix(list(flattened(self._given_steps())), X)
        return X

    def _settings(self, task: Task, data: Data, seed: int, began: float) -> Settings:
        names = {field.name for field in fields(Settings)}
        return Settings(
            task,
            seed,
            single=isinstance(self.mu, str) and len(data) > MOST_DOUBLE,
            lagrangian=self.method == "lagrangian",
            began=began,
            scorer=None if self.scoring is None else check_scoring(scoring=self.scoring),
            **{name: getattr(self, name) for name in names & {f.name for f in fields(JointModel)}},
        )

    def _adopt(self, training: Training, X: Any, given: Data) -> None:
        self._hold(training.steps, training.settings, X)
        self._widths = training.coordinate_widths
        self.history_ = training.progress.history
        self.n_iter_ = len(self.history_) - 1
        if self.steps is None and not training.chain.layers:
            self.n_iter_ = min(self.max_iter, 1)  # scikit-learn counts a direct fit as one
        self.best_iteration_ = training.progress.best_iteration
        if training.selection is not None:
            self.best_params_ = dict(self.history_[self.best_iteration_]["params"])
        note = place_note(training.data.place, training.chain, training.plan, training.settings)
        self._explanation = explanation(training) + note

    def _given_steps(self) -> list[Step]:
        """The named steps, or none while `steps` is unusable: `fit` is where that is reported."""
        try:
            return named(self.steps)
        except TypeError:
            return []

    def _given_estimators(self) -> list[Any]:
        return [step.estimator for step in flattened(self._given_steps())]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, also each step and its own as ``step__name``."""
        parameters = super().get_params(deep=deep)
        if deep and (steps := self._given_steps()):
            nested = Pipeline(steps).get_params()
            own = Pipeline(steps).get_params(deep=False)
            parameters = {key: nested[key] for key in nested if key not in own} | parameters
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, whole steps by name, and steps' parameters as ``step__name``."""
        if "steps" in parameters and "steps" in self.get_params(deep=False):
            self.steps = parameters.pop("steps")
        steps, own = dict(self._given_steps()), self.get_params(deep=False)
        if replaced := [name for name in parameters if name in steps and name not in own]:
            # Names are written out, so that a step of another class keeps its name.
            self.steps = list((steps | {name: parameters.pop(name) for name in replaced}).items())
        return super().set_params(**parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        steps = [
            get_tags(step) for step in self._given_estimators() if isinstance(step, BaseEstimator)
        ]
        tags.input_tags.allow_nan = self.steps is None
        tags.input_tags.sparse = self.steps is None or (bool(steps) and steps[0].input_tags.sparse)
        return tags
