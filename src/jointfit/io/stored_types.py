"""jointfit's own types, as a model file names them.

The names of types and fields are part of the format, and never change. When a class moves or an
attribute is renamed, change only its side of the entry. When a class gains an attribute, add a
field, and give it a class-level default for the files that lack it.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Stored(NamedTuple):
    """Where a class lives within `jointfit`, and the attribute that each field goes to."""

    home: str
    fields: dict[str, str]

    def resolve(self) -> Any:
        module, _, name = self.home.rpartition(".")
        return getattr(import_module(f"jointfit.{module}"), name)


def _fields(attributes: str) -> dict[str, str]:
    return {attribute.strip("_"): attribute for attribute in attributes.split()}


_ESTIMATOR = _fields("n_features_in_ feature_names_in_ _sklearn_output_config _metadata_request")
_JOINT = _ESTIMATOR | _fields(
    "_steps _seed _targets _widths history_ n_iter_ best_iteration_ best_params_ _explanation "
    "n_bytes_ cost_ trials_ _integer _n_integer_steps _runs _guard _signals"
)
_STAGE = _ESTIMATOR | _fields(
    "_model _offset _flat _log_link _n_features_out n_components_ _input_names _output_names"
)
_READOUT = _STAGE | _fields("coef_ intercept_ ridge_")
_LIFTED = _ESTIMATOR | _fields(
    "components_ singular_values_ rank_ _atoms _coef _atoms_of intercept_ alpha_ history_ "
    "objective_ dual_gap_ n_iter_ sparse_coef_ sparse_alpha_"
)
_CLASSIFIER = _LIFTED | _fields("class_embedding_ classes_ _multilabel threshold_")
_REGRESSOR = _LIFTED | _fields("target_embedding_ target_scale_ _is_vector")
_TREES = _ESTIMATOR | _fields("forest_ leaf_rows_ _flat")
_FOLDS = _fields("alphas_ cv_scores_")

# Estimators are built from their parameters; the fields are then set, as far as they are present.
ESTIMATORS = {
    "JointClassifier": Stored("estimators.JointClassifier", _JOINT | _fields("threshold_")),
    "JointRegressor": Stored("estimators.JointRegressor", _JOINT),
    "JointAutoencoder": Stored("estimators.JointAutoencoder", _JOINT | _fields("embedding_")),
    "JointOutlierDetector": Stored("estimators.JointOutlierDetector", _JOINT),
    "NearestPrototype": Stored(
        "stages.nearest.NearestPrototype", _ESTIMATOR | _fields("distance_")
    ),
    "Decisions": Stored("nested.adapters.decisions.Decisions", _ESTIMATOR),
    "OneHotClassifier": Stored(
        "nested.adapters.one_hot.OneHotClassifier",
        _ESTIMATOR | _fields("classes_ stage_ _multilabel"),
    ),
    "LogitClassifier": Stored(
        "nested.adapters.logits.LogitClassifier",
        _ESTIMATOR | _fields("classes_ stage_ _multilabel"),
    ),
    "Strings": Stored("features.tables.readers.Strings", _ESTIMATOR),
    "Categories": Stored("features.tables.readers.Categories", _ESTIMATOR),
    "Numbers": Stored("features.tables.readers.Numbers", _ESTIMATOR),
    "Calendar": Stored("features.tables.readers.Calendar", _ESTIMATOR),
    "HashedTerms": Stored("features.hashed_terms.HashedTerms", _ESTIMATOR | _fields("terms_")),
    "Terms": Stored("features.terms.Terms", _ESTIMATOR | _fields("trie_ terms_")),
    "Linear": Stored("stages.Linear", _READOUT),
    "RBF": Stored("stages.RBF", _READOUT | _fields("centers_ gamma_")),
    "Dense": Stored("stages.Dense", _READOUT),
    "Prototypes": Stored(
        "stages.Prototypes",
        _STAGE | _fields("axes_ gamma_ noise_ values_ prototype_classes_ _patterns"),
    ),
    "Constrained": Stored("stages.Constrained", _STAGE | _fields("stage_ _codes")),
    "CoarseScaler": Stored(
        "features.scaler.CoarseScaler",
        _ESTIMATOR | _fields("sources_ kinds_ gain_ factor_ shift_ low_ high_ _is_sparse"),
    ),
    "TreesClassifier": Stored("stages.trees.TreesClassifier", _TREES | _fields("classes_")),
    "TreesRegressor": Stored("stages.trees.TreesRegressor", _TREES),
    "BlendClassifier": Stored("stages.blend.BlendClassifier", _ESTIMATOR | _fields("members_")),
    "BlendRegressor": Stored("stages.blend.BlendRegressor", _ESTIMATOR | _fields("members_")),
    "Learner": Stored("stages.Learner", _STAGE | _fields("estimators_")),
    "Select": Stored("stages.Select", _STAGE | _fields("_decoder _columns")),
    "LowRank": Stored("stages.LowRank", _STAGE | _fields("_decoder coef_ intercept_ rank_ alpha_")),
    "Binary": Stored("stages.Binary", _STAGE | _fields("coef_ intercept_ estimators_")),
    "Codebook": Stored("stages.Codebook", _STAGE | _fields("words_ gamma_ alpha_")),
    "Filters": Stored("stages.Filters", _STAGE | _fields("filters_ frame_ stride_ mean_ scale_")),
    "FrameSummary": Stored("features.frame_summary.FrameSummary", _ESTIMATOR | _fields("_model")),
    "Transposed": Stored("features.signals.Transposed", _ESTIMATOR),
    "Pooled": Stored("stages.Pooled", _STAGE | _fields("stage_ mean_ scale_")),
    "CustomStage": Stored("stages.CustomStage", _STAGE | _fields("parameters_")),
    "CustomLoss": Stored("losses.CustomLoss", {}),
    "TraceNormClassifier": Stored("lifted.TraceNormClassifier", _CLASSIFIER),
    "TraceNormRegressor": Stored("lifted.TraceNormRegressor", _REGRESSOR),
    "TraceNormClassifierCV": Stored("lifted.TraceNormClassifierCV", _CLASSIFIER | _FOLDS),
    "TraceNormRegressorCV": Stored("lifted.TraceNormRegressorCV", _REGRESSOR | _FOLDS),
    "GaugeClassifier": Stored("lifted.GaugeClassifier", _CLASSIFIER),
    "GaugeRegressor": Stored("lifted.GaugeRegressor", _REGRESSOR),
    "TableModel": Stored(
        "io.table_model.TableModel",
        _fields("encoder_ estimator_ _held_out _rare_class _metric _reads_seconds"),
    ),
    "WindowModel": Stored(
        "io.window_model.WindowModel",
        _fields("estimator_ rate_ _held_out _rare_class _metric _moments _is_whole _step"),
    ),
}

# Records are built from their fields.
RECORDS = {
    "Step": Stored("steps.Step", _fields("name estimator")),
    "Classification": Stored("tasks.Classification", _fields("classes emphasis")),
    "Labels": Stored("tasks.Labels", _fields("n_labels")),
    "Regression": Stored("tasks.Regression", _fields("offset scale variance")),
    "Reconstruction": Stored("tasks.Reconstruction", _fields("offset scale variance")),
    "Outliers": Stored("tasks.Outliers", _fields("offset scale variance")),
    "Notation": Stored(
        "features.tables.words.Notation", _fields("unit grouped date_format decimal")
    ),
    "Quantized": Stored("graph.quantized.Quantized", _fields("codes bits zero scale")),
    "Alphabet": Stored("text.alphabet.Alphabet", _fields("letters spellings")),
    "Trie": Stored("text.trie.Trie", _fields("alphabet labels first_child columns")),
    "Activation": Stored("maps.Activation", _fields("name")),
    "Affine": Stored("maps.Affine", _fields("weight bias origin")),
    "Composed": Stored("maps.Composed", _fields("maps")),
    "Columns": Stored("maps.Columns", _fields("indices n_features")),
    "GaussianBasis": Stored("maps.GaussianBasis", _fields("spokes origin gamma")),
    "GaussianNetwork": Stored("maps.GaussianNetwork", _fields("basis readout")),
    "SoftAssignment": Stored("maps.SoftAssignment", _fields("centers gamma")),
    "ClassScores": Stored("maps.ClassScores", _fields("classes n_classes is_nearest")),
    "Forest": Stored(
        "maps.Forest",
        _fields("sizes left_splits column threshold values unit bias resolution axes"),
    ),
    "TreeSettings": Stored(
        "solvers.trees.boosting.TreeSettings",
        _fields(
            "n_rounds n_leaves rate least_rows ridge threshold_bits leaf_bits "
            "row_share column_share"
        ),
    ),
    "Ensemble": Stored("maps.Ensemble", _fields("members mixes bias")),
    "Signs": Stored("maps.Signs", _fields("scores")),
    "Votes": Stored("maps.Votes", _fields("members")),
    "Budget": Stored("integer.budget.Budget", _fields("data flash ram instructions chip")),
    "Cost": Stored("integer.budget.Cost", _fields("data flash ram instructions")),
    "IntegerNet": Stored(
        "integer.model.IntegerNet", _fields("reader branches kind unit coordinates guard offset")
    ),
    "IntegerRun": Stored("integer.step.Run", _fields("start stop net")),
    "Coordinates": Stored("integer.model.Coordinates", _fields("n_layers unit zero")),
    "IntegerReader": Stored(
        "integer.inputs.Reader",
        _fields(
            "column exponent log_exponent offset low high is_trend ends one fills_gaps checks_all "
            "takes_integers may_be_plain"
        ),
    ),
    "IntegerProduct": Stored(
        "integer.layers.Product", _fields("codes bits zero gain input_shift output_shift is_narrow")
    ),
    "IntegerRescale": Stored(
        "integer.layers.Rescale", _fields("before multiplier after bias bounds has_tanh has_log")
    ),
    "IntegerTextReader": Stored("integer.text.TextReader", _fields("trie")),
    "IntegerTermSums": Stored("integer.text.TermSums", _fields("codes bits zero")),
    "IntegerDifference": Stored("integer.layers.Difference", {}),
    "IntegerPrototypes": Stored(
        "integer.layers.Prototypes",
        _fields("codes bits step step_shift shift ends values value_bits"),
    ),
    "IntegerTrees": Stored(
        "integer.trees.Trees",
        _fields("sizes left_splits column threshold values n_buffered is_aligned axes"),
    ),
    "Distance": Stored(
        "integer.unknown.Distance",
        _fields(
            "gain mean codes bits step step_shift axes axes_bits scale scale_shift bias before "
            "after is_whole n_faults"
        ),
    ),
    "Mass": Stored("integer.unknown.Mass", _fields("low high is_whole")),
    "Guard": Stored("integer.unknown.Guard", _fields("nearness cap shift multiplier offsets bias")),
    "Huber": Stored("losses.Huber", _fields("delta")),
    "Quantile": Stored("losses.Quantile", _fields("quantile")),
    "Poisson": Stored("losses.Poisson", {}),
    "Assignments": Stored("maps.words.Assignments", _fields("words origin gamma")),
    "NearestWord": Stored("maps.words.NearestWord", _fields("words origin gamma")),
    "SparseCodes": Stored("maps.words.SparseCodes", _fields("words origin alpha")),
    "Windows": Stored("maps.windows.Windows", _fields("shape window stride regions")),
    "Pooling": Stored(
        "maps.pooling.Pooling", _fields("windows mean scale inner width how levelling")
    ),
    "Framing": Stored(
        "maps.filters.Framing", _fields("shape n_filters frame length stride is_shared")
    ),
    "FilterBank": Stored("maps.filters.FilterBank", _fields("framing mean scale taps floor")),
    "TrainingSignals": Stored("features.signals.TrainingSignals", _fields("shape least most")),
    "IntegerSamples": Stored("integer.signals.Samples", _fields("exponent offset fill limit")),
    "IntegerFrames": Stored("integer.signals.Frames", _fields("framing taps shift floor")),
    "IntegerSignalReader": Stored(
        "integer.signals.SignalReader",
        _fields(
            "samples frames rescale windows layers n_means fills_gaps takes_integers is_transposed "
            "streams"
        ),
    ),
    "TraceNorm": Stored("gauges.TraceNorm", {}),
    "RowGroups": Stored("gauges.RowGroups", {}),
    "L1": Stored("gauges.L1", {}),
}

TYPES = ESTIMATORS | RECORDS


def stored_name(kind: type) -> str | None:
    """Return the name of a class of jointfit's, or of the estimator that a user's class extends."""
    for base in kind.__mro__:
        if base.__module__.startswith("jointfit."):
            for name, stored in (TYPES if base is kind else ESTIMATORS).items():
                if stored.home.endswith(f".{base.__name__}") and stored.resolve() is base:
                    return name
            if base is kind:
                raise TypeError(f"{kind.__module__}.{kind.__name__} has no entry in {__name__}")
    return None
