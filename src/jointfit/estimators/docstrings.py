"""The parts of their docstrings that the nested estimators share."""

SHARED_PARAMETERS = """steps : list or Pipeline, default=None
        Steps, or (name, step) pairs. They are copied, never changed. None: jointfit encodes
        the columns, tries a few chains on a sample and keeps the best. `explain` says which.
    coordinates : "auto" or list of str, default="auto"
        The steps whose output gets auxiliary coordinates. Steps with none between them train
        together by the chain rule. "auto" puts them on every trained step, except inside a run of
        `Dense` and affine steps under ``mu="auto"`` and the penalty method.
    method : {"penalty", "lagrangian"}, default="penalty"
        "lagrangian" adds multipliers, which close the constraints at a finite mu.
    mu : "auto", float or sequence of float, default="auto"
        The weight of the penalty that ties coordinates to stages. "auto" raises it when the score
        stalls, whitens the coordinates, adds momentum and races two starts. A number is held
        fixed, and a sequence gives one value an iteration; both run the plain method.
    init : "auto", "random" or transformer, default="auto"
        A transformer's `fit_transform`, such as t-SNE's, gives the first coordinates of
        `output_step`.
    max_iter : int, default=50
        The most iterations, each a few Z and W steps and one scoring. 0 fits the steps in sequence.
    max_time : float, default=None
        Seconds after which no Z step begins. The first and the final fits always finish.
    tol : float, default=5e-3
        The least relative gain in the score that counts as progress.
    validation_fraction : "auto", float or None, default="auto"
        The share of rows, 20,000 at most, that picks the best iterate. "auto" holds out a tenth,
        or cross-validates where that is too little evidence. None: the training rows judge.
    cv : int, splitter or iterable, default=None
        For grouped or time-ordered rows: its last split is the validation set. None: random rows,
        or the last ones of a data frame that is sorted by a column or an index of dates.
    scoring : str or callable, default=None
        None: the Brier score, a margin loss or the regression's own loss, negated.
    output_step : str, default=None
        The step whose output `transform` returns. None: the narrowest trained layer.
    batch_size : int, default=None
        Rows in each minibatch of the W steps of `Linear`, `RBF`, `Dense` and a linear last step.
        None: only steps that train together by the chain rule take minibatches, from 1,000 rows on.
    param_grid : dict, default=None
        Lists of values, keyed ``step__parameter``, from which each step chooses during the fit.
    criterion : {"cv", "aic", "bic", "mdl"}, default="cv"
        What they choose by: the score on the validation rows, or an information criterion.
    warm_start : bool, default=False
        Go on from the fitted chain. Its frozen steps stay as they are.
    n_jobs : int, default=None
        Threads over blocks of rows. None is one.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the split, and every step whose own `random_state` is None."""

SHARED_ATTRIBUTES = """named_steps_ : dict
        The fitted steps. A reducer that was trained has become a `Linear` or an `RBF`.
    n_iter_ : int
    best_iteration_ : int
        0 if the sequential fit won.
    history_ : list of dict
        From iterate 0 on: `seconds`, `mu`, the penalised `objective`, the `validation` score
        (higher is better), and the `start` that led. With `param_grid`, also the `params` and any
        information `criterion`.
    best_params_ : dict
        With `param_grid`, the values that the kept iterate has."""

BUDGET_PARAMETER = """budget : Budget or int, default=None
        Limits on the C that `to_c` writes. A number is the most bytes of constant data. Without
        `steps`, kinds of model, sizes and bits race on held-out rows. With them, only the bits and
        the "auto" sizes of `Prototypes` do. The fitted model computes in integers where it can."""

BUDGET_ATTRIBUTES = """cost_ : named tuple
        With `budget`, upper bounds on the `data`, `flash`, `ram` and `instructions` of its C.
    n_bytes_ : int
        The same as ``cost_.data``.
    trials_ : list of dict
        With `budget`, each candidate's "chain", "family", "bytes", "cost" and held-out "score", the
        "measure" of that score, the "n_steps" of its schedule, and whether it was "chosen"."""
